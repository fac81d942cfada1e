-- `credential_of(handle)` is defined before this text. It gives nil where no key belongs.

local function read_key(place, headers)
  if place.carrier then
    local text = headers:get(place.carrier)
    headers:remove(place.carrier)
    return text
  end
  if place.env then
    return os.getenv(place.env)
  end
  local file = io.open(place.file, "rb")
  if not file then
    return nil
  end
  local text = file:read("*a")
  file:close()
  return text
end

local function is_mcp(credential, headers)
  local method = headers:get(":method")
  if not credential.paths or credential.paths[headers:get(":path"):match("^[^?]*")] then
    return credential.methods[method]
  end
  return credential.posts_anywhere and method == "POST"
end

local function place_of(credential)
  return credential.env or credential.file or credential.secret
end

function envoy_on_request(request)
  local credential = credential_of(request)
  if not credential then
    return
  end
  local headers = request:headers()
  local text = read_key(credential, headers) or ""
  if not is_mcp(credential, headers) then
    return
  end
  text = text:gsub("^\239\187\191", "")
  local key = text:match("^%s*([!-~][ -~]-)%s*$")
  if not key then
    local problem = "the proxy cannot read this server's credential"
    request:logErr("toolgate: " .. problem .. " from " .. place_of(credential))
    request:respond({ [":status"] = "503" }, "Toolgate: " .. problem)
    return
  end
  -- Whatever fronts the server may hand the key to the site that this header names.
  if credential.host then
    headers:replace(":authority", credential.host)
  end
  headers:replace(credential.header, credential.scheme and credential.scheme .. " " .. key or key)
  request:streamInfo():dynamicMetadata():set("toolgate.credential", "sent", true)
end

-- A server's 401 may repeat the key, and would send the agent to sign in again.
-- The proxy's own 401 passes here too, but no key was sent for it.
function envoy_on_response(response)
  local headers = response:headers()
  if headers:get(":status") ~= "401" then
    return
  end
  if not response:streamInfo():dynamicMetadata():get("toolgate.credential") then
    return
  end
  local credential = credential_of(response)
  local problem = "the server refuses the agent's token, or the proxy's credential"
  if not credential.gets_token then
    problem = "the server refuses the proxy's credential"
    response:logErr("toolgate: " .. problem .. " from " .. place_of(credential))
    headers:replace(":status", "502")
    headers:remove("www-authenticate")
  end
  headers:replace("content-type", "text/plain")
  headers:remove("content-encoding")
  response:body(true):setBytes("Toolgate: " .. problem)
end
