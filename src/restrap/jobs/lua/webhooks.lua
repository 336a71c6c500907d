-- Webhooks. One is queued in the same call that ends its job, and outlives the job if need be.

local function queue_webhook(id, receiver)
  local owner, status, outcome = unpack(call('HMGET', key('job', id), 'owner', 'status', 'outcome'))
  call('HSET', key('webhook', id), 'status', status, 'finished_at', now, 'attempts', 0)
  if outcome then call('HSET', key('webhook', id), 'outcome', outcome) end
  call('ZADD', key('webhooks', owner), now, receiver .. ':' .. id)
  count('webhooks:pending')
end

-- Takes some of the owner's due webhooks, which are due again soon unless they are settled.
-- `sending` counts those that the caller is already sending to each receiver.
function op.take_webhooks(a)
  local queue, taken = key('webhooks', a.owner), {}
  for _, name in ipairs(call('ZRANGEBYSCORE', queue, '-inf', now, 'LIMIT', 0, 10000)) do
    if #taken >= a.most then break end
    local receiver, id = string.match(name, '([^:]+):(.+)')
    if (a.sending[receiver] or 0) < a.most_each then
      a.sending[receiver] = (a.sending[receiver] or 0) + 1
      call('ZADD', queue, now + a.lease * 1000, name)
      call('HINCRBY', key('webhook', id), 'attempts', 1)
      taken[#taken + 1] = {receiver, id, call('HGETALL', key('webhook', id))}
    end
  end
  return taken
end

function op.retry_webhook(a)
  call('ZADD', key('webhooks', a.owner), 'XX', now + a.pause * 1000, a.receiver .. ':' .. a.id)
end

function op.settle_webhook(a)
  if call('ZREM', key('webhooks', a.owner), a.receiver .. ':' .. a.id) == 0 then return end
  call('DEL', key('webhook', a.id))
  count('webhooks:pending', -1)
  count('webhooks:' .. a.fate)
  if call('EXISTS', key('job', a.id)) == 0 then discard('jobs/' .. a.id) end
end
