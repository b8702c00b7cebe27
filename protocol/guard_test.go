package protocol_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
)

// guardWaiter returns a connection that is blocked in GUARD.WAIT, with a PING behind it.
func guardWaiter(t *testing.T, addr, items string) *transcript.Client {
	c := transcript.Dial(t, addr)
	c.SendRaw("PING\r\nGUARD.WAIT k 60000 " + items + "\r\nPING\r\n")
	c.ExpectReply(`+"PONG"`)
	return c
}

func TestGuardWait(t *testing.T) {
	n := nodetest.Start(t)
	c := transcript.Dial(t, n.Addr())
	c.Expect("GUARD.CONFIG k LEASE 3600000", `+"OK"`)
	c.Expect("GUARD.CHECK k t a b c", `[ +"load" +"load" +"load" ]`)
	both, other := guardWaiter(t, n.Addr(), "a b"), guardWaiter(t, n.Addr(), "a c")
	guardWaiter(t, n.Addr(), "a").Close()

	c.Expect("BF.ADD k a", ":1")
	c.Expect("GUARD.DONE k t MISSING a", ":1")
	c.Expect("GUARD.WAIT k 1 a b", ":0")
	c.Expect("GUARD.DONE k t FAILED b", ":1")
	both.ExpectReply(":1")
	both.ExpectReply(`+"PONG"`)
	both.Expect("GUARD.CHECK k waiter a", `[ +"load" ]`)

	n.Stop()
	other.ExpectReply(":0")
}

func TestGuardWaitEndsWithAnExpiredLease(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	c.Expect("GUARD.CONFIG k LEASE 20", `+"OK"`)
	c.Expect("GUARD.CHECK k dead a", `[ +"load" ]`)
	c.Expect("GUARD.WAIT k 60000 a", ":1")
	c.Expect("GUARD.DONE k dead MISSING a", ":0")
	c.Expect("GUARD.CHECK k next a", `[ +"load" ]`)
}

func TestGuardCheckOfALargeBatch(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	c.Expect("BF.RESERVE k 0.000000001 1000", `+"OK"`)
	add, check := []string{"BF.MADD", "k"}, []string{"GUARD.CHECK", "k", "t"}
	var want strings.Builder
	for i := range 3000 {
		verdict := `+"absent" `
		check = append(check, strconv.Itoa(i))
		if i%7 == 0 && i/1024 != 1 {
			add, verdict = append(add, strconv.Itoa(i)), `+"load" `
		}
		want.WriteString(verdict)
	}
	c.Do(add...)
	c.Expect("GUARD.TRUST k", `+"OK"`)
	c.Expect("GUARD.CONFIG k AUDIT 0", `+"OK"`) // so that each verdict depends on its item alone
	assert.Equal(t, "[ "+want.String()+"]", c.Do(check...))

	c.Expect("DEL k", ":1")
	assert.Equal(t, 3000, strings.Count(c.Do(check...), "load"))
}

func TestGuardRefusesWhatItCannotHold(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	huge := strings.Repeat("x", 33<<20)
	assert.Equal(t, `[ +"busy" +"load" ]`, c.Do("GUARD.CHECK", "k", "t", huge, "a"))
	assert.Equal(t, `[ +"busy" ]`, c.Do("GUARD.CHECK", "k", huge, "b"))
	assert.Equal(t, `-"ERR the key is longer than 64 KiB"`, c.Do("GUARD.CHECK", huge[:65<<10], "t", "a"))
}

func TestGuardRepliesAreNotCached(t *testing.T) {
	const invalidated = `>[ $"invalidate" [ $"k" ] ]`
	for mode, before := range map[string]string{"": "PING", "BCAST": "PING", "OPTOUT": "PING", "OPTIN": "CLIENT CACHING YES"} {
		c := transcript.Dial(t, nodetest.Start(t).Addr())
		c.Do("HELLO", "3")
		c.Expect("CLIENT TRACKING ON "+mode, `+"OK"`)
		for _, command := range []string{"GUARD.CHECK k t a", "GUARD.DONE k t FOUND a", "GUARD.INFO k"} {
			c.Expect(before, "+?")
			assert.NotContains(t, c.Do(strings.Fields(command)...), "invalidate", "the reply comes first")
			c.ExpectReply(invalidated)
		}
		if mode == "OPTIN" {
			c.Expect("GUARD.CHECK k t a", `[ +"load" ]`)
			c.Expect("PING", `+"PONG"`)
		}
		assert.NotContains(t, c.Do("COMMAND", "INFO", "GUARD.CHECK", "GUARD.DONE", "GUARD.WAIT"), "readonly")
	}
}

func TestGuardNeedsTheFullPassword(t *testing.T) {
	config := nodetest.Config(t)
	config.Password, config.ReadPassword = "full", "read"
	c := transcript.Dial(t, nodetest.StartWith(t, config).Addr())
	c.Expect("AUTH read", `+"OK"`)
	for _, command := range []string{"CHECK k t a", "DONE k t MISSING a", "TRUST k", "CONFIG k LEASE 1"} {
		c.Expect("GUARD."+command, `-"NOPERM"...`)
	}
	assert.Contains(t, c.Do("GUARD.INFO", "k"), "trusted")
}
