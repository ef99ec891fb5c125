-- For wrk. Its arguments are a request's body, with ID for its id and in its text, and then
-- the headers.
-- A reply counts only if it has the id and the text of one call that still waits.

local template, thread
local last, waiting = 0, {}
right, wrong = 0, 0

function setup(only)
  thread = only
end

function init(arguments)
  for index = 2, #arguments do
    local name, value = arguments[index]:match("(.-): (.*)")
    wrk.headers[name] = value
  end
  -- All ids have as many digits, so the head is the same for every call and is made once.
  last = 1e9 + tonumber(os.getenv("FIRST_ID"))
  local example = string.format("%d", last)
  local request = wrk.format("POST", nil, nil, (arguments[1]:gsub("ID", example)))
  template = { request:match("^(.*)" .. example .. "(.*)" .. example .. "(.*)$") }
end

function request()
  last = last + 1
  local id = string.format("%d", last)
  waiting[id] = true
  return table.concat(template, id)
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
