//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir/weir/bench/rig"
)

var notBehind = times(1)

// variant is one departure from the main table's conditions, and the commands that it is timed with.
type variant struct {
	name          string
	lookups, adds []shape
	filter        filter // only what differs from a reserved Bloom filter
	transport     rig.Transport
	fsync         string
}

func (p plan) wideRows() (rows []*row) {
	var (
		one    = func(s shape) []shape { return []shape{s} }
		sized  = func(lengths ...int) filter { return filter{key: fmt.Sprint("sized", lengths[0]), lengths: lengths} }
		mixed  = sized(8, 36, 12, 21, 64, 9, 16, 200, 27, 10, 43, 15, 32, 100, 19, 11, 50, 24, 13, 77)
		of     = func(items int) shape { return shape{items: items, pipeline: max(1, 800/items), connections: 8} }
		resp3  = func(s shape) shape { s.resp3 = true; return s }
		multi  = shape{items: 1, pipeline: 10, connections: 50, transaction: true}
		single = shape{items: 1, pipeline: 1, connections: 1}
	)
	for _, v := range []variant{
		{name: "4-byte items", lookups: one(batches), adds: one(bulk), filter: sized(4)},
		{name: "36-byte items", lookups: one(batches), adds: one(bulk), filter: sized(36)},
		{name: "200-byte items", lookups: one(batches), adds: one(bulk), filter: sized(200)},
		{name: "mixed items of 8 to 200 bytes", lookups: one(batches), adds: one(bulk), filter: mixed},
		{name: "error rate 1e-3", lookups: one(batches), adds: one(bulk), filter: filter{key: "thousandth", errorRate: 1e-3}},
		{name: "error rate 1e-6", lookups: one(batches), adds: one(bulk), filter: filter{key: "millionth", errorRate: 1e-6}},
		{name: "RESP3", lookups: []shape{resp3(batches), resp3(pipelined)}},
		{name: "Unix socket", lookups: []shape{batches, unpipelined}, transport: rig.UnixSocket},
		{name: "TLS", lookups: []shape{batches, unpipelined}, transport: rig.TLS},
		{name: "`MULTI` around each pipeline", lookups: one(multi), adds: one(multi)},
		{name: "deferred fsync", adds: []shape{bulk, unpipelined}, fsync: everySecond},
		{name: "single client", lookups: one(single), adds: one(single)},
		{name: "batch size", lookups: []shape{of(10), of(1000), of(100_000)}},
		{name: "imported Bloom", lookups: one(batches), adds: one(bulk), filter: filter{key: "imported", imported: true}},
		{name: "imported cuckoo", lookups: one(batches), filter: filter{family: "CF", key: "importedcuckoo", imported: true}},
	} {
		rows = append(rows, p.variantRows(v)...)
	}
	// RedisBloom refuses to grow such a filter much further.
	grown := filter{family: "CF", key: "growncuckoo", items: p.size(20e3)}
	crowd := filter{family: "BF", key: "crowd:", items: 10 * p.size(100e3), keys: p.size(100e3)}
	rows = append(rows, lookupRow("CF.MEXISTS", batches, grown, target{}, notBehind), &row{
		name: fmt.Sprintf("`BF.MADD` of 10 that makes each of %s, `always`", crowd),
		work: crowding{crowd}, goal: notBehind, ownServers: true, fsync: always,
	})
	return slices.Concat(rows, p.foldRows(), p.clientRows(), p.guardRows(), p.toolRows())
}

// complete fills in a variant's filter.
func complete(f filter, items uint64) filter {
	f.family, f.key, f.items, f.reserved = cmp.Or(f.family, "BF"), cmp.Or(f.key, "small"), items, true
	return f
}

func (p plan) variantRows(v variant) (rows []*row) {
	command := func(f filter, verb string, s shape) string {
		if s.items > 1 {
			verb = "M" + verb
		}
		return f.family + "." + verb
	}
	for _, s := range v.lookups {
		f := complete(v.filter, p.size(1e6))
		r := lookupRow(command(f, "EXISTS", s), s, f, target{}, notBehind)
		r.name, r.baseline, r.transport, r.ownServers = v.name+": "+r.name, false, v.transport, v.transport != rig.TCP
		rows = append(rows, r)
	}
	for _, s := range v.adds {
		f, fsync := complete(v.filter, p.size(20e6)), cmp.Or(v.fsync, always)
		name := command(f, "ADD", s)
		rows = append(rows, &row{
			name: fmt.Sprintf("%s: `%s`%s, capacity %s, `%s`", v.name, name, s, count(f.items), fsync),
			work: adds{name, s, f}, goal: notBehind, ownServers: true, fsync: fsync,
		})
	}
	return rows
}

func (p plan) foldRows() []*row {
	if p.otherWeir != "" { // it may not know FOLD
		return nil
	}
	plain, folding := complete(filter{}, p.size(1e6)), complete(filter{key: "folding", folds: true}, p.size(1e6))
	return []*row{{
		name: fmt.Sprintf("`FOLD`: `BF.MEXISTS`%s, %s", batches, folding),
		work: lookups{"BF.MEXISTS", batches, folding}, reference: lookups{"BF.MEXISTS", batches, plain}, against: "weir without `FOLD`",
	}}
}

func (p plan) clientRows() []*row {
	f, hundreds := complete(filter{}, p.size(1e6)), shape{items: 100, connections: 8}
	client := func(name string, work scenario) *row {
		return &row{name: fmt.Sprintf("%s, %s", name, f), work: work, goal: notBehind}
	}
	return []*row{
		client("go-redis: `BF.MEXISTS` of 100, 8 goroutines", viaLibrary{openGoRedis, hundreds, f}),
		client("go-redis: `BF.EXISTS`, 50 goroutines", viaLibrary{openGoRedis, unpipelined, f}),
		client("rueidis: `BF.MEXISTS` of 100, 8 goroutines", viaLibrary{openRueidis, hundreds, f}),
		client("rueidis: `BF.EXISTS`, 50 goroutines", viaLibrary{openRueidis, unpipelined, f}),
		client("redis-benchmark: `BF.EXISTS`"+pipelined.String(), viaRedisBenchmark{pipelined, f.items, 2e6}),
		client("redis-benchmark: `BF.EXISTS`"+unpipelined.String(), viaRedisBenchmark{unpipelined, f.items, 1e5}),
	}
}

func (p plan) guardRows() []*row {
	rejecting, leased := guarded{complete(filter{key: "rejecting"}, p.size(1e6))}, guarded{complete(filter{key: "leased"}, p.size(1e6))}
	hundreds := shape{items: 100, connections: 8}
	return []*row{
		{
			name: fmt.Sprintf("`GUARD.CHECK`%s, absent from %s", batches, rejecting.filter),
			work: rejections{rejecting, true}, reference: rejections{rejecting, false}, against: "weir's `BF.MEXISTS`", floor: times(0.5),
		},
		{
			name: fmt.Sprintf("`GUARD.CHECK` and `GUARD.DONE` as a pair%s, %s", pipelined, leased.filter),
			work: leasing{leased}, reference: lookups{"BF.EXISTS", pipelined, leased.filter}, against: "weir's `BF.EXISTS`",
		},
		{
			name: fmt.Sprintf("`guard.GetMany` of 100, half cached and half absent, 8 goroutines, %s", leased.filter),
			work: viaCache{leased, hundreds, openGuardedCache}, reference: viaCache{leased, hundreds, openBareCache},
			against: "the cache's `MGET` alone", ownServers: true,
		},
	}
}

// toolRows time each subcommand against itself on a tenth of the input.
func (p plan) toolRows() (rows []*row) {
	var (
		csv  = export{name: "keys.csv", column: "id", header: "day,id,total\n", before: "2026-01-02,", after: ",19.90\n"}
		json = export{name: "keys.jsonl", column: "id", before: `{"day":"2026-01-02","id":"`, after: `","total":19.9}` + "\n"}
		file = func(e export) func(uint64) scenario {
			return func(keys uint64) scenario { return fromFile{export: e, keys: keys} }
		}
	)
	for _, tool := range []struct {
		name  string
		tenth uint64
		work  func(size uint64) scenario
	}{
		{"`weir backup`, capacity %s", 10e6, func(n uint64) scenario { return backingUp{sparse(n)} }},
		{"`weir restore`, capacity %s", 10e6, func(n uint64) scenario { return restoring{backingUp{sparse(n)}} }},
		{"`weir migrate` from RedisBloom, capacity %s", 10e6, func(n uint64) scenario { return migrating{sparse(n)} }},
		{"`weir rebuild` from lines, %s keys", 500e3, file(lines)},
		{"`weir rebuild` from CSV, %s keys", 500e3, file(csv)},
		{"`weir rebuild` from JSON Lines, %s keys", 500e3, file(json)},
		{"`weir rebuild` from gzip, %s keys", 500e3, file(export{name: "keys.txt.gz", after: "\n"})},
		{"`weir rebuild` from zstd, %s keys", 500e3, file(export{name: "keys.txt.zst", after: "\n"})},
		{"`weir rebuild` from `--exec`, %s keys", 500e3, func(n uint64) scenario { return fromFile{lines, n, true} }},
		{"`weir rebuild` from a Redis set, %s keys", 200e3, func(n uint64) scenario { return fromSet{n} }},
	} {
		tenth := p.size(tool.tenth)
		rows = append(rows, &row{
			name: fmt.Sprintf(tool.name, count(10*tenth)),
			work: tool.work(10 * tenth), reference: tool.work(tenth), against: "weir, a tenth of that",
			unit: seconds, goal: times(12), ownServers: true,
		})
	}
	return rows
}
