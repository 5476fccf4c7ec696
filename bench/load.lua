-- wrk's script. It replaces the @placeholders@ of a request body with names, indexed as in names.ts.
local getNumber = function(name) return tonumber(os.getenv(name)) end
local multiplier, prime, firstFree = getNumber("multiplier"), getNumber("prime"), getNumber("firstFree")
local storedCount, firstNew, prefix = getNumber("storedCount"), getNumber("firstNew"), os.getenv("prefix")
local body, expectedText = os.getenv("body"), os.getenv("expectedText")

local generatedCount = 0

-- Global, so that done() can read it from wrk's thread.
failure = nil

local namespaceCount, lastNameNumber = getNumber("namespaceCount"), 0

local function getNameAt(index)
  lastNameNumber = index * multiplier % prime
  return prefix .. lastNameNumber
end
local function getTakenName() return getNameAt(math.random(0, storedCount - 1)) end
local function getRandomName()
  if math.random() < 0.1 then return getTakenName() end
  return getNameAt(firstFree + math.random(0, firstFree - 1))
end

local generators = {
  random = getRandomName,
  taken = getTakenName,
  -- The namespace of the preceding name in the body.
  namespace = function() return "tenant" .. lastNameNumber % namespaceCount end,
  new = function() return getNameAt(firstNew + generatedCount) end,
  id = function() return 1 + (firstNew + generatedCount) * 7919 % storedCount end,
  hundred = function()
    local names = {}
    for i = 1, 100 do names[i] = getRandomName() end
    return table.concat(names, '","')
  end,
}

local function generate(placeholder) return generators[placeholder]() end

local ffi = require("ffi")
ffi.cdef("int clock_gettime(int clock, long *time);")
local monotonicClock, time = 1, ffi.new("long[2]")

function getMonotonicMs()
  ffi.C.clock_gettime(monotonicClock, time)
  return tonumber(time[0]) * 1e3 + tonumber(time[1]) / 1e6
end

-- Addresses are from the benchmarking and documentation ranges. Each IPv6 client has its own /48.
local forwardedHeaders = {}
for i = 1, getNumber("clientCount") do
  local address = i % 3 == 0 and string.format("2001:db8:%x:1:a3f1:9c2e:7b44:%x", i, i)
    or string.format("198.18.%d.%d", math.floor(i / 256), i % 256)
  forwardedHeaders[i] = "x-forwarded-for: " .. address .. "\r\n"
end

-- The request line and the constant headers, formatted once so that wrk is not the bottleneck.
local head

function init()
  math.randomseed(getNumber("seed"))
  head = wrk.format("POST"):sub(1, -3)
end

function request()
  generatedCount = generatedCount + 1
  local content = body:gsub("@(%a+)@", generate)
  local forwarded = #forwardedHeaders > 0 and forwardedHeaders[math.random(#forwardedHeaders)] or ""
  return head .. forwarded .. "content-length: " .. #content .. "\r\n\r\n" .. content
end

-- With a constant rate, each idle connection waits for the next slot of one shared schedule. The
-- schedule starts after the server has accepted the connections, which a loaded server does slowly.
local requestsPerSecond, nextSlotMs = getNumber("requestsPerSecond"), nil
local startDelayMs = requestsPerSecond > 0 and 500 or 0
if requestsPerSecond > 0 then
  function delay()
    local nowMs = getMonotonicMs()
    nextSlotMs = (nextSlotMs or nowMs + startDelayMs) + 1000 / requestsPerSecond
    return math.max(0, math.floor(nextSlotMs - nowMs))
  end
end

function response(status, _, responseBody)
  if status ~= 200 or responseBody:find('"errors"', 1, true) or not responseBody:find(expectedText, 1, true) then
    failure = status .. " " .. responseBody
  end
end

local thread
function setup(onlyThread) thread = onlyThread end

function done(summary, latency)
  local errors = summary.errors
  local socketErrorCount = errors.connect + errors.read + errors.write + errors.timeout
  local errorMessage = thread:get("failure") or (socketErrorCount > 0 and socketErrorCount .. " socket errors")
  if errorMessage then
    io.stderr:write("A request failed: ", errorMessage, "\n")
    os.exit(1)
  end
  print(string.format('{"requestCount":%d,"requestsPerSecond":%f,"p50Ms":%f,"p99Ms":%f}',
    summary.requests, summary.requests / (summary.duration / 1e6 - startDelayMs / 1e3),
    latency:percentile(50) / 1000, latency:percentile(99) / 1000))
end
