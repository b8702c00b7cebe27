package protocol

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
)

const lookupScript = `EVAL "return redis.pcall('bf.exists', KEYS[1], ARGV[1])" 1 `

func TestScriptsShareTheBatchsWait(t *testing.T) {
	group := new(fakeGroup)
	c, source := newFollower(t, group)
	source.late = []string{"BF.ADD f new"}
	assert.Equal(t, ":0 :1 :0", runBatch(t, c, lookupScript+"plain new", lookupScript+"f new", lookupScript+"f never"))
	assert.Len(t, source.fences, 1)
	assert.EqualValues(t, 1, group.rounds.Load())

	source.late = []string{"BF.ADD f newer"}
	assert.Equal(t, "+OK +QUEUED *1 :1", runBatch(t, c, "MULTI", lookupScript+"f newer", "EXEC"))
	source.late = []string{"BF.ADD f newest"}
	assert.Equal(t, ":1 :1", runBatch(t, c, "BF.ADD plain x", lookupScript+"f newest"))

	group.cutOff.Store(true)
	assert.Equal(t, "-CLUSTERDOWN", runBatch(t, c, lookupScript+"plain never"))
}

// scriptRefuser is a log that has no room for scripts.
type scriptRefuser struct {
	filter.Log
	keyspace *filter.Keyspace
}

func (l *scriptRefuser) Append(entry *filter.Entry, observe func(*filter.Tx)) error {
	if _, isScript := entry.Mutations[0].(*filter.Script); isScript {
		return errors.New("full")
	}
	l.keyspace.Apply(l.keyspace.Index()+1, entry, observe)
	return nil
}

func TestARefusedScriptEndsTheTrustInItsKeys(t *testing.T) {
	log := new(scriptRefuser)
	log.keyspace = filter.New(log, 1<<20, time.Now)
	defer log.keyspace.Close()
	server := NewServer(command.Options{Keyspace: log.keyspace, Salt: func() uint64 { return 1 }}, Options{Logger: slog.New(slog.DiscardHandler)})
	defer server.Close()
	c := newSocketless(server)
	require.Equal(t, ":1 +OK *1 +absent", runBatch(t, c, "BF.ADD k old", "GUARD.TRUST k", "GUARD.CHECK k token new"))
	require.Equal(t, "-ERR", runBatch(t, c, `EVAL "return redis.call('bf.add', KEYS[1], ARGV[1])" 1 k new`))
	assert.Equal(t, "*1 +load", runBatch(t, c, "GUARD.CHECK k token new"))
}
