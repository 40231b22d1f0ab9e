#!lua name=example_inventory

local function in_stock(key)
  return tonumber(redis.call('GET', key)) or 0
end

-- Takes args[i] from the stock in keys[i]: of every item, or of none. An error undoes no
-- write, so all checks come first.
local function reserve(keys, args)
  for i, key in ipairs(keys) do
    if in_stock(key) < tonumber(args[i]) then
      return redis.error_reply('SOLDOUT ' .. key)
    end
  end
  for i, key in ipairs(keys) do
    redis.call('DECRBY', key, args[i])
  end
  return redis.status_reply('OK')
end

local function stock(keys)
  local counts = {}
  for i, key in ipairs(keys) do
    counts[i] = in_stock(key)
  end
  return counts
end

redis.register_function('example_reserve', reserve)
redis.register_function{function_name = 'example_stock', callback = stock, flags = {'no-writes'}}
