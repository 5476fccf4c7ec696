-- Extends load.lua to log the request and response time of each check. wrk's own percentiles cover
-- an entire run, including connection setup, and a snapshot lasts only a fraction of a run.
dofile(os.getenv("loadScript"))

local file, sentAt = io.open(os.getenv("timesFile"), "a"), {}
local makeRequest, checkResponse = request, response

function request()
  local text = makeRequest()
  sentAt[text:match('"name":"(.-)"')] = getMonotonicMs()
  return text
end

function response(status, headers, body)
  checkResponse(status, headers, body)
  local name = body:match('"username":"(.-)"')
  if not sentAt[name] then return end
  file:write(sentAt[name], " ", getMonotonicMs(), "\n")
  sentAt[name] = nil
end
