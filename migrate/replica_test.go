package migrate

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

// recording is a connection that plays what a primary sent.
type recording struct {
	net.Conn
	sent io.Reader
}

func (r recording) Read(p []byte) (int, error)      { return r.sent.Read(p) }
func (r recording) Write(p []byte) (int, error)     { return len(p), nil }
func (r recording) SetReadDeadline(time.Time) error { return nil }

func encode(commands string) (stream string) {
	for command := range strings.SplitSeq(commands, ";") {
		stream += string(redcon.AppendAny(nil, strings.Fields(command)))
	}
	return stream
}

const handshakeReplies = "+OK\r\n-ERR Unrecognized REPLCONF option\r\n\n+FULLRESYNC id 100\r\n\n\n"

// follow reads what a primary sent, as far as the first error.
func follow(sent io.Reader) (*feed, error) {
	f := &feed{replica: newReplica(recording{sent: sent}, anywhere), translator: newTranslator(0, "k*")}
	err := cmp.Or(f.replica.handshake(&redis.Options{}), f.put(nil, 0))
	for err == nil {
		err = f.readCommand()
	}
	return f, err
}

func TestTheStreamBeginsAfterEitherKindOfSnapshot(t *testing.T) {
	mark, whole := strings.Repeat("ab", 20), encode("SELECT 0; BF.ADD k x")
	for _, snapshot := range []string{"$5\r\nREDIS", "$EOF:" + mark + "\r\n" + strings.Repeat("REDIS"+mark[2:], 500) + "!" + mark} {
		sent := handshakeReplies + snapshot + whole + encode("MULTI; BF.ADD k unfinished")
		for _, reader := range []io.Reader{strings.NewReader(sent), iotest.OneByteReader(strings.NewReader(sent))} {
			f, err := follow(reader)
			require.ErrorIs(t, err, io.EOF)
			end := int64(100 + len(whole))
			batches := f.take()
			require.Len(t, batches, 1)
			assert.Equal(t, end, batches[0].offset)
			assert.Equal(t, []change{{"k", end, itemsEdited, edit{bloomInsert, []string{"x"}}}}, batches[0].changes)
		}
	}
}

func TestCommandsBecomeChanges(t *testing.T) {
	effects := map[effect]string{itemsEdited: "items", expiryEdited: "expiry", reserved: "reserved", removed: "removed", overwritten: "overwritten", replaced: "replaced"}
	for commands, want := range map[string]string{
		"bf.insert k CAPACITY 10 I items a":                    "items k {BF.INSERT [items a]}",
		"CF.ADDNX k x; CF.DEL k x":                             "items k {CF.INSERTNX [x]}, items k {CF.DEL [x]}",
		"PEXPIREAT k 5 NX; PERSIST k":                          "expiry k {PEXPIREAT [5]}, expiry k {PERSIST []}",
		"CF.RESERVE k 8; SET k x":                              "reserved k, overwritten k",
		"DEL other k1 k2":                                      "removed k1, removed k2",
		"RENAME k1 k2; COPY k2 k3":                             "removed k1, replaced k2, replaced k3",
		"MOVE k1 1; COPY k2 k3 DB 1":                           "removed k1",
		"SELECT 1; MOVE k1 0; COPY a k2 REPLACE DB 0":          "replaced k1, replaced k2",
		"RESTORE-ASKING k1 0 x; BF.LOADCHUNK k2 1 x":           "replaced k1, replaced k2",
		"PING; PUBLISH k x; SELECT 1; BF.ADD k x; FLUSHDB":     "",
		"SWAPDB 1 2; SWAPDB 2 0":                               "it was sent SWAPDB, which is not passed on, so the target keeps its filters",
		"EVALSHA e0e1f9fabfc9d4800c877a703b823ac0578ff8db 1 k": "it replicates whole scripts, and a live move needs their effects; set lua-replicate-commands to yes",
	} {
		f, err := follow(strings.NewReader(handshakeReplies + "$0\r\n" + encode(commands)))
		var got []string
		for _, c := range f.take()[0].changes {
			got = append(got, strings.TrimSuffix(fmt.Sprint(effects[c.effect], " ", c.key, " ", c.edit), " { []}"))
		}
		if !isDisconnection(err) {
			got = append(got, err.Error())
		}
		assert.Equal(t, want, strings.Join(got, ", "), commands)
	}
}

func FuzzStream(f *testing.F) {
	f.Add(handshakeReplies + "$EOF:mark\r\nREDISmark" + encode("MULTI; BF.INSERT k ITEMS a; COPY a k DB 0; EXEC; MOVE k 1; EXPIRE k 1"))
	f.Add(handshakeReplies + "$0\r\n" + encode("CF.INSERT k; RENAME k; COPY a k DB; PERSIST"))
	f.Fuzz(func(t *testing.T, sent string) {
		feed, _ := follow(strings.NewReader(sent))
		for _, b := range feed.take() {
			for _, c := range b.changes {
				require.True(t, strings.HasPrefix(c.key, "k"))
			}
		}
	})
}
