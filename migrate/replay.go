package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/hashslot"
)

// A tally sums up a key on the target, so that another client's write to it shows.
type tally string

const missing tally = ""

// tallyReads give a tally. The one for the other kind of filter is refused.
func tallyReads(key string) [][]any {
	return [][]any{{"PEXPIRETIME", key}, {"BF.CARD", key}, {"CF.DEBUG", key}}
}

func tallyOf(replies []any) tally {
	if replies[0] == int64(noKey) {
		return missing
	}
	return tally(fmt.Sprintln(replies...))
}

// see notes what the target's key looks like, before a write from here.
func (k *followed) see(now tally) { k.shared = now != missing && (k.shared || now != k.left) }

// A replayer has one connection to each of the target's shards. go-redis never replaces these, so a transaction
// is never sent twice, which could delete a cuckoo filter's item twice, nor sent to a server that has lost earlier ones.
type replayer struct {
	target redis.UniversalClient
	conns  map[*redis.Client]*redis.Conn
}

func newReplayer(target redis.UniversalClient) *replayer {
	return &replayer{target, map[*redis.Client]*redis.Conn{}}
}

func (r *replayer) close() {
	for _, conn := range r.conns {
		_ = conn.Close()
	}
}

// place returns a key's connection, and a number that it shares with the keys that may be in its transaction.
func (r *replayer) place(ctx context.Context, key string) (_ *redis.Conn, slot int, err error) {
	var server *redis.Client
	switch target := r.target.(type) {
	case *redis.Client:
		server = target
	case *redis.ClusterClient:
		slot = hashslot.Of(key)
		server, err = target.MasterForKey(ctx, key)
	default:
		err = fmt.Errorf("a live move cannot use a %T", target)
	}
	if err == nil && r.conns[server] == nil {
		r.conns[server] = server.Conn()
	}
	return r.conns[server], slot, err
}

func (r *replayer) ping(ctx context.Context) error {
	if _, _, err := r.place(ctx, ""); err != nil {
		return err
	}
	for _, conn := range r.conns {
		if err := conn.Ping(ctx).Err(); err != nil {
			return err
		}
	}
	return nil
}

// A keyReplay is one key's part of a transaction: a tally, its edits, and another tally.
type keyReplay struct {
	*followed
	sent []edit
}

func (r keyReplay) commands() [][]any {
	commands := tallyReads(r.key)
	for _, e := range r.sent {
		command := []any{e.verb, r.key}
		if e.adds() {
			// If the copy has expired, a new and empty filter must not take its place.
			command = append(command, "NOCREATE", "ITEMS")
		}
		for _, arg := range e.args {
			command = append(command, arg)
		}
		commands = append(commands, command)
	}
	return append(commands, tallyReads(r.key)...)
}

// joinAdds makes one command of each run of the same kind of add.
func joinAdds(edits []edit) (joined []edit) {
	for _, e := range edits {
		if last := len(joined) - 1; e.adds() && last >= 0 && joined[last].verb == e.verb {
			joined[last].args = append(joined[last].args, e.args...)
		} else {
			joined = append(joined, e)
		}
	}
	return joined
}

// replay sends the edits that await the target, and any that its replies call for.
func (f *follower) replay(ctx context.Context, target *replayer) error {
	for len(f.edited) > 0 {
		if err := f.sendEdits(ctx, target); err != nil {
			return fmt.Errorf("the target: %w", err)
		}
	}
	return nil
}

// sendEdits makes one transaction, or one for each slot of a cluster.
func (f *follower) sendEdits(ctx context.Context, target *replayer) error {
	transactions, count := map[*redis.Conn]map[int][]keyReplay{}, 0
	for _, k := range f.edited {
		if k.stale {
			continue
		}
		conn, slot, err := target.place(ctx, k.key)
		if err != nil {
			return err
		}
		if transactions[conn] == nil {
			transactions[conn] = map[int][]keyReplay{}
		}
		transactions[conn][slot] = append(transactions[conn][slot], keyReplay{k, joinAdds(k.edits)})
		count, k.edits = count+len(k.edits), nil
	}
	f.edited = nil
	for conn, bySlot := range transactions {
		if err := f.send(ctx, conn, slices.Collect(maps.Values(bySlot))); err != nil {
			return err
		}
	}
	f.Applied(count)
	return nil
}

func (f *follower) send(ctx context.Context, conn *redis.Conn, transactions [][]keyReplay) error {
	pipe := conn.Pipeline()
	var results []*redis.Cmd
	for _, keys := range transactions {
		pipe.Do(ctx, "MULTI")
		for _, k := range keys {
			for _, command := range k.commands() {
				pipe.Do(ctx, command...)
			}
		}
		results = append(results, pipe.Do(ctx, "EXEC"))
	}
	commands, _ := pipe.Exec(ctx)
	for _, command := range commands {
		if command.Err() != nil {
			return command.Err()
		}
	}
	for i, keys := range transactions {
		replies, _ := results[i].Val().([]any)
		for _, k := range keys {
			reads := len(tallyReads(k.key))
			end := reads + len(k.sent)
			if len(replies) < end+reads {
				return errors.New("EXEC gave too few replies")
			}
			k.see(tallyOf(replies[:reads]))
			k.left = tallyOf(replies[end : end+reads])
			f.judge(k, replies[reads:end])
			replies = replies[end+reads:]
		}
	}
	return nil
}

// judge makes a key stale if the target may lack something that the source accepted.
func (f *follower) judge(k keyReplay, replies []any) {
	for i, e := range k.sent {
		answers, isList := replies[i].([]any)
		if !isList {
			answers = []any{replies[i]}
		}
		if k.left == missing || slices.ContainsFunc(answers, func(answer any) bool { return k.isRefused(e, answer) }) {
			f.markStale(k.followed, 0, false)
			return
		}
		if k.shared {
			f.addExtraCopies(k.followed, e, answers)
		}
	}
}

func (k *followed) isRefused(e edit, answer any) bool {
	if err, isError := answer.(error); isError {
		// A copy's count is never above its original's, so the source refused these adds too.
		return k.shared || !strings.Contains(err.Error(), "non scaling filter is full")
	}
	return answer == int64(-1) || e.verb == cuckooInsert && answer == false
}

// addExtraCopies is for a shared filter, where an item can look present although the source stored
// it. A later delete would then remove another item, so it gets a copy anyway, but only once.
func (f *follower) addExtraCopies(k *followed, e edit, answers []any) {
	for i, item := range e.args {
		switch {
		case e.verb == cuckooDelete:
			delete(k.extra, item)
		case e.verb == cuckooInsertNX && !k.extra[item]:
			if k.extra == nil {
				k.extra = map[string]bool{}
			}
			k.extra[item] = true
			if i < len(answers) && answers[i] == int64(0) {
				f.queue(k, edit{cuckooInsert, []string{item}})
			}
		}
	}
}
