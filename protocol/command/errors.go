package command

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/filter"
)

// Error is sent as it stands. Any other error is sent after "ERR ".
type Error string

func (e Error) Error() string { return string(e) }

// Errorf formats an [Error].
func Errorf(format string, args ...any) error { return Error(fmt.Sprintf(format, args...)) }

// ErrSyntax is Redis's reply to an option that it does not know.
const ErrSyntax = Error("ERR syntax error")

const (
	errNotInteger      = Error("ERR value is not an integer or out of range")
	errUnknownArgument = Error("Unknown argument received")
	errLoading         = Error("LOADING weir is loading the dataset in memory")
	errKeySize         = Error("ERR the key is longer than 64 KiB")
	// errWrongArity is completed with the command's name on its way out.
	errWrongArity = Error("ERR wrong number of arguments")
)

func errArity(name string) error { return Errorf("%s for '%s' command", errWrongArity, name) }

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
	if reply, ok := errors.AsType[Error](err); ok {
		return string(reply)
	}
	for _, known := range wordings {
		if errors.Is(err, known.err) {
			return known.text
		}
	}
	return "ERR " + err.Error()
}

// Fail replies with an error, in the words that Redis or RedisBloom would use.
func (s *Session) Fail(err error) {
	if refusal, ok := errors.AsType[filter.SlotError](err); ok {
		err = s.redirect(refusal)
	}
	if errors.Is(err, filter.ErrCutOff) {
		s.Refusal = err
		if s.Gate.unconfirmed {
			err = filter.ErrUnconfirmed // CLUSTERDOWN would make the client send the batch's writes again
		}
	}
	s.Out.Error(wording(err))
}

// reword gives text in place of err if it is one of the causes.
func reword(err error, text Error, causes ...error) error {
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

// OKUnless replies OK if err is nil, and returns err.
func (s *Session) OKUnless(err error) error {
	if err == nil {
		s.Out.OK()
	}
	return err
}

// explain completes a handler's error with what only the command knows.
func (cmd *Command) explain(err error) error {
	if errors.Is(err, errWrongArity) {
		return errArity(cmd.Name)
	}
	return err
}
