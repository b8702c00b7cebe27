package protocol

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/filter"
)

// replyError is sent as it stands. Any other error is sent after "ERR ".
type replyError string

func (e replyError) Error() string { return string(e) }

func replyErrorf(format string, args ...any) error { return replyError(fmt.Sprintf(format, args...)) }

const (
	errSyntax          = replyError("ERR syntax error")
	errNotInteger      = replyError("ERR value is not an integer or out of range")
	errUnknownArgument = replyError("Unknown argument received")
	errLoading         = replyError("LOADING weir is loading the dataset in memory")
	errKeySize         = replyError("ERR the key is longer than 64 KiB")
	// errWrongArity is completed with the command's name on its way out.
	errWrongArity = replyError("ERR wrong number of arguments")
)

func errArity(name string) error { return replyErrorf("%s for '%s' command", errWrongArity, name) }

// wordings are Redis's and RedisBloom's texts for the errors of other packages.
var wordings = []struct {
	err  error
	text string
}{
	{filter.ErrWrongKind, "WRONGTYPE Operation against a key holding the wrong kind of value"},
	{filter.ErrNoMemory, "OOM command not allowed when used memory would be > 'maxmemory'."},
	{filter.ErrCutOff, "CLUSTERDOWN " + filter.ErrCutOff.Error()},
	// Clients send a command again after CLUSTERDOWN, and a second CF.DEL could remove another item.
	{filter.ErrUnconfirmed, "UNCONFIRMED " + filter.ErrUnconfirmed.Error()},
	{bloom.ErrFull, "ERR non scaling filter is full"},
	{cuckoo.ErrFull, "Filter is full"},
	{cuckoo.ErrTooManyTables, "Maximum expansions reached"},
}

func wording(err error) string {
	if reply, ok := errors.AsType[replyError](err); ok {
		return string(reply)
	}
	for _, known := range wordings {
		if errors.Is(err, known.err) {
			return known.text
		}
	}
	return "ERR " + err.Error()
}

func (c *client) fail(err error) { c.out.Error(wording(err)) }

// reword gives text in place of err if it is one of the causes.
func reword(err error, text replyError, causes ...error) error {
	for _, cause := range causes {
		if errors.Is(err, cause) {
			return text
		}
	}
	return err
}

func errUnknown(args [][]byte) error {
	const shown = 128
	if len(args) == 1 {
		return fmt.Errorf("unknown command '%.128s'", args[0])
	}
	var start strings.Builder
	for _, arg := range args[1:] {
		if start.Len() >= shown {
			break
		}
		fmt.Fprintf(&start, "'%s' ", arg[:min(len(arg), shown-start.Len())])
	}
	return fmt.Errorf("unknown command '%.128s', with args beginning with: %s", args[0], &start)
}
