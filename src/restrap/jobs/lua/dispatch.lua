-- Calls the operation that the first argument names.
--
-- Redis judges a script by its first write: a replica refuses any, and at `maxmemory` only one that
-- takes room is refused. So each operation begins with a write that changes nothing. A full Redis
-- then takes no new record, but still lets jobs finish and be deleted.

local READS = {page = true, statistics = true, segments = true, members = true}
local ADDS = {submit = true, keep_dataset = true, expect_folder = true, probe = true}

local name, payload = ARGV[1], {}
if ADDS[name] then
  call('SET', key('nothing'), '', 'XX')
elseif not READS[name] then
  call('DEL', key('nothing'))
end
for i = 3, #ARGV do payload[i - 2] = ARGV[i] end
return op[name](cjson.decode(ARGV[2]), payload)
