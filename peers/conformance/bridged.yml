# What the stateless suite cannot get from a handshake server that has scope = "client".
server:
  # These expect the key "user_name". A handshake server's requests have no keys, so sump makes them up.
  - input-required-result-basic-elicitation
  - input-required-result-ignore-extra-params
  # A handshake server sends its requests one by one, and nothing says that more will follow.
  - input-required-result-multiple-input-requests
  # One request changes a list and another listens, but each has its own process. The test runs
  # this scenario again with a shared server.
  - server-stateless
