-- For wrk. Its arguments are a request's body, with ID for its id, and then the headers.
-- A reply counts only if it has the id and the text of one call that still waits.

local body, thread
local last, waiting = 0, {}
right, wrong = 0, 0

function setup(only)
  thread = only
end

function init(arguments)
  body = arguments[1]
  for index = 2, #arguments do
    local name, value = arguments[index]:match("(.-): (.*)")
    wrk.headers[name] = value
  end
  last = tonumber(os.getenv("FIRST_ID"))
end

function request()
  last = last + 1
  local id = string.format("%d", last)
  waiting[id] = true
  return wrk.format("POST", nil, nil, (body:gsub("ID", id)))
end

function response(status, _, reply)
  local id = reply:match('"id":(%d+)')
  if status == 200 and waiting[id] and reply:find('"text":"call ' .. id .. '"', 1, true) then
    waiting[id], right = nil, right + 1
  else
    wrong = wrong + 1
  end
end

function done(summary)
  print(thread:get("right") / summary.duration * 1e6, thread:get("wrong"))
end
