-- Runs in a proxy of Envoy Gateway, for each stream that it opens to ask for endpoints.

local EXTENSIONS = 9 -- a field of Node

local function read_varint(data, at)
  local value, scale = 0, 1
  while data:byte(at) >= 128 do
    value, scale, at = value + (data:byte(at) - 128) * scale, scale * 128, at + 1
  end
  return value + data:byte(at) * scale, at + 1
end

local function varint(value)
  if value < 128 then return string.char(value) end
  return string.char(value % 128 + 128) .. varint(math.floor(value / 128))
end

-- A gRPC frame whose message begins with a Node, without that Node's list of extensions. The list
-- takes 60 KB, and Envoy Gateway would hold a copy for each stream while zonewise is down.
local function trimmed(frame)
  local function byte(size, place) return math.floor(size / 256 ^ place) % 256 end
  local function head(size) return string.char(0, byte(size, 3), byte(size, 2), byte(size, 1), byte(size, 0), 10) end
  assert(frame:sub(1, 6) == head(#frame - 5))
  local size, at = read_varint(frame, 7)
  local stop, kept = at + size, {}
  while at < stop do
    local key, after = read_varint(frame, at)
    assert(key % 8 == 2) -- each field of a Node has a length
    local length, start = read_varint(frame, after)
    if math.floor(key / 8) ~= EXTENSIONS then kept[#kept + 1] = frame:sub(at, start + length - 1) end
    at = start + length
  end
  local node = table.concat(kept)
  local rest = varint(#node) .. node .. frame:sub(stop)
  return head(1 + #rest) .. rest
end

function envoy_on_request(request)
  -- The kubelet renews the token. Without one, zonewise refuses the stream.
  local file = io.open("{token}")
  if file then
    request:headers():replace("{header}", file:read("*l") or "")
    file:close()
  end
  for chunk in request:bodyChunks() do
    local understood, frame = pcall(trimmed, chunk:getBytes(0, chunk:length()))
    if understood then chunk:setBytes(frame) end
    return
  end
end

-- A status among the headers is a refusal. Envoy tries the other server only after UNAVAILABLE.
function envoy_on_response(response)
  if response:headers():get("grpc-status") then
    response:headers():replace("grpc-status", "14")
  end
end
