package stress

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/redis/go-redis/v9"
)

// actor makes up commands that suit the model's state, and changes the model as they should the server.
type actor struct {
	*rand.Rand
	model
	ctx  context.Context
	conn *redis.Conn
}

// act returns commands that take effect all together or not at all, and a key to wait out, if any.
func (a *actor) act() (commands [][]any, expiring string) {
	at := a.place()
	commands = append(commands, command("SELECT", at.db))
	f, exists := a.filters[at]
	switch roll := a.IntN(100); {
	case roll < 8:
		return [][]any{command([]string{"SAVE", "BGSAVE"}[a.IntN(2)])}, ""
	case roll < 10 && exists:
		delete(a.filters, at)
		return append(commands, command("PEXPIRE", at.name, 1)), at.name
	case f.state == "loading" && roll < 80:
		return append(commands, a.finishLoading(at)...), ""
	case f.state != "loading" && !f.hasWindow && (roll < 24 || f.job != nil && roll < 60):
		return append(commands, a.rebuild(at)), ""
	case !exists && roll < 40:
		return append(commands, a.startLoading(at)...), ""
	case roll < 80:
		return append(commands, a.mutate(at)), ""
	}
	commands = [][]any{command("MULTI")}
	if a.IntN(2) == 0 {
		commands = append([][]any{command("WATCH", at.name)}, commands...)
	}
	for range 1 + a.IntN(5) {
		at := a.place()
		commands = append(commands, command("SELECT", at.db), a.mutate(at))
	}
	return append(commands, command("EXEC")), ""
}

func (a *actor) place() place { return places[a.IntN(len(places))] }

func (a *actor) kind() string { return []string{"BF", "CF"}[a.IntN(2)] }

// Small filters grow, and large ones span pages.
func (a *actor) capacity() int { return []int{4, 4, 30, 40_000}[a.IntN(4)] }

// mutate returns one command that a transaction can hold.
func (a *actor) mutate(at place) []any {
	f, exists := a.filters[at]
	switch {
	case !exists:
		return a.create(at)
	case f.state == "loading" || a.IntN(4) == 0:
		return a.changeKey(at, f)
	}
	defer func() { a.filters[at] = f }()
	item := a.IntN(universe)
	// An unbuilt filter shows only its count, so it gets no command that might leave that unchanged.
	switch roll, cuckoo := a.IntN(10), f.kind == "CF" && f.state == ""; {
	case cuckoo && roll < 3 && f.items[item] > 0:
		f.items[item]--
		return command("CF.DEL", at.name, item)
	case cuckoo && roll == 3:
		return command("CF.COMPACT", at.name)
	case cuckoo && roll == 4:
		f.add(item, true)
		return command("CF.ADDNX", at.name, item)
	case cuckoo && roll == 5:
		return append(command("CF.INSERTNX", at.name, "ITEMS"), a.addSome(&f, true)...)
	case roll < 7:
		f.add(item, false)
		return command(f.kind+".ADD", at.name, item)
	case f.kind == "BF" && roll < 9:
		return append(command("BF.MADD", at.name), a.addSome(&f, false)...)
	}
	return append(command(f.kind+".INSERT", at.name, "NOCREATE", "ITEMS"), a.addSome(&f, false)...)
}

func (a *actor) addSome(f *modelFilter, ifAbsent bool) (items []any) {
	among := 1 + a.IntN(universe) // often few, so that copies pile up
	for range 1 + a.IntN(12) {
		item := a.IntN(among)
		f.add(item, ifAbsent)
		items = append(items, item)
	}
	return items
}

func (a *actor) create(at place) []any {
	f := modelFilter{kind: a.kind()}
	defer func() { a.filters[at] = f }()
	switch choice := a.IntN(4); {
	case f.kind == "CF":
		return command("CF.RESERVE", at.name, a.capacity(), "ERROR", 1e-8)
	case choice < 2:
		f.hasWindow = true
		return append(command("BF.INSERT", at.name, "WINDOW", int(modelWindow.Seconds()), "ERROR", 1e-12, "CAPACITY", a.capacity(), "ITEMS"), a.addSome(&f, false)...)
	case choice == 2:
		return command("BF.RESERVE", at.name, 1e-12, a.capacity())
	}
	return append(command("BF.INSERT", at.name, "ERROR", 1e-12, "CAPACITY", a.capacity(), "ITEMS"), a.addSome(&f, false)...)
}

func (a *actor) changeKey(at place, f modelFilter) []any {
	to := a.place()
	_, taken := a.filters[to]
	moved := f
	moved.endJob()
	moved.trusted = false
	switch roll := a.IntN(20); {
	case roll < 4 && to != at && to.db == at.db:
		if roll < 2 && taken {
			return command("RENAMENX", at.name, to.name)
		}
		delete(a.filters, at)
		a.filters[to] = moved
		return command("RENAME", at.name, to.name)
	case roll < 7 && to != at && f.state == "":
		a.filters[to] = moved
		return command("COPY", at.name, to.name, "DB", to.db, "REPLACE")
	case roll < 10:
		f.deadline = 4e12 + a.Int64N(1e9)
		a.filters[at] = f
		return command("PEXPIREAT", at.name, f.deadline)
	case roll < 12:
		f.deadline = 0
		a.filters[at] = f
		return command("PERSIST", at.name)
	case roll < 14 && f.state == "" && !f.hasWindow:
		f.trusted = true
		a.filters[at] = f
		return command("GUARD.TRUST", at.name)
	case roll < 15:
		a.maxLoads[at] = 1 + a.Int64N(50)
		return command("GUARD.CONFIG", at.name, "MAX-LOADS", a.maxLoads[at])
	case roll < 16:
		all := a.IntN(3) == 0
		for _, flushed := range places {
			if all || flushed.db == at.db {
				delete(a.filters, flushed)
				delete(a.maxLoads, flushed)
			}
		}
		return command(map[bool]string{true: "FLUSHALL", false: "FLUSHDB"}[all])
	}
	delete(a.filters, at)
	return [][]any{command("DEL", at.name), command("UNLINK", at.name), command("EXPIRE", at.name, -1)}[a.IntN(3)]
}

func (a *actor) rebuild(at place) []any {
	f, exists := a.filters[at]
	if !exists {
		f = modelFilter{kind: a.kind(), state: "unbuilt"}
	}
	defer func() { a.filters[at] = f }()
	start := command(f.kind+".REBUILD", at.name)
	if f.job == nil {
		f.job = &modelJob{name: fmt.Sprint("job", a.Uint32())}
		rate := map[string]float64{"BF": 1e-12, "CF": 1e-8}[f.kind]
		return append(start, "BEGIN", f.job.name, "ERROR", rate, "CAPACITY", a.capacity())
	}
	job := *f.job
	switch roll := a.IntN(10); {
	case roll < 4:
		add := command(f.kind+".REBUILD", at.name, "ADD", job.name, job.sent)
		for range 1 + a.IntN(10) {
			item := a.IntN(universe)
			job.source[item]++
			job.sent++
			add = append(add, item)
		}
		f.job = &job
		return add
	case roll < 5:
		f.endJob()
		return append(start, "ABORT", job.name)
	}
	built := modelFilter{kind: f.kind, deadline: f.deadline, trusted: true}
	for item := range universe {
		for range job.source[item] + f.kept[item] {
			built.add(item, false)
		}
	}
	f = built
	return append(start, "COMMIT", job.name, job.sent, "FORCE")
}

// startLoading dumps a filter, and returns the command that loads its header into a free key.
func (a *actor) startLoading(at place) [][]any {
	from := a.place()
	source, exists := a.filters[from]
	if !exists || source.state != "" {
		return nil
	}
	f := modelFilter{kind: source.kind, state: "loading", items: source.items, hasWindow: source.hasWindow, ages: source.ages}
	a.conn.Select(a.ctx, from.db)
	for iterator := int64(0); ; {
		chunk, err := a.conn.Do(a.ctx, f.kind+".SCANDUMP", from.name, iterator).Slice()
		if err != nil {
			return [][]any{command("failed to dump", err.Error())}
		}
		iterator = chunk[0].(int64)
		if iterator == 0 {
			break
		}
		f.chunks = append(f.chunks, chunk)
	}
	header := append(command(f.kind+".LOADCHUNK", at.name), f.chunks[0]...)
	f.chunks = f.chunks[1:]
	a.filters[at] = f
	return [][]any{header}
}

// finishLoading sends every chunk, as some may have come before a crash.
func (a *actor) finishLoading(at place) (commands [][]any) {
	f := a.filters[at]
	for _, chunk := range f.chunks {
		commands = append(commands, append(command(f.kind+".LOADCHUNK", at.name), chunk...))
	}
	f.state, f.chunks = "", nil
	f.forget()
	a.filters[at] = f
	return commands
}
