-- Who called what. Each combination is stored once, which keeps calls small and filters fast.
CREATE TABLE names (
    id     INTEGER PRIMARY KEY,
    server TEXT NOT NULL,
    tool   TEXT NOT NULL,
    client TEXT NOT NULL,
    UNIQUE (server, tool, client)
);

CREATE TABLE calls (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    time_us     INTEGER NOT NULL, -- Microseconds since 1970, when the call arrived.
    names_id    INTEGER NOT NULL,
    writer      INTEGER NOT NULL, -- A random number for each process that writes.
    effect      TEXT,
    confirmed   INTEGER NOT NULL,
    outcome     TEXT,             -- NULL until the call ends.
    duration_us INTEGER,
    arguments   TEXT,
    error       TEXT,
    result      TEXT
);

CREATE INDEX calls_by_names ON calls (names_id, time_us);
CREATE INDEX calls_without_result ON calls (names_id, time_us) WHERE outcome IS NOT 'result';

-- One row. The bounds are those of the last daemon, which a `wrap` cannot ask.
CREATE TABLE state (
    dropped   INTEGER NOT NULL,
    max_bytes INTEGER,
    keep_ms   INTEGER
);
INSERT INTO state (dropped) VALUES (0);

-- For people who query the file themselves.
CREATE VIEW history AS
SELECT calls.id, strftime('%Y-%m-%dT%H:%M:%fZ', time_us / 1e6, 'unixepoch') AS time,
       client, server, tool, effect, confirmed, outcome, duration_us / 1e3 AS duration_ms,
       arguments, error, result
FROM calls JOIN names ON names.id = names_id;
