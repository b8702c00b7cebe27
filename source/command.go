package source

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/weir/weir/source/stream"
	"github.com/weir/weir/source/text"
)

const (
	// stderrKept is how many bytes of a command's standard error a failure quotes.
	stderrKept = 2048
	// killGrace bounds the wait for a killed command, whose pipes a daemon may have inherited.
	killGrace = 2 * time.Second
)

func readCommand(ctx context.Context, spec Spec, out *stream.Stream) error {
	if err := out.Settle(ctx, spec.Settle); err != nil {
		return err
	}
	cmd := shellCommand(spec.Exec)
	r, w := io.Pipe()
	var stderr tail
	cmd.Stdout, cmd.Stderr = w, &stderr
	if err := cmd.Start(); err != nil {
		return err
	}
	// The text ends only once the command has succeeded and its children have closed the pipe.
	exited := make(chan struct{})
	go func() {
		err := cmd.Wait()
		if err != nil {
			err = fmt.Errorf("%w%s", err, stderr.explanation(spec))
		}
		close(exited)
		w.CloseWithError(err)
	}()
	defer context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })()
	err := text.Read(r, spec.textOptions(), out)
	select {
	case <-exited:
		return err
	default:
	}
	// Reading ended early, so the command may still be running.
	_ = killGroup(cmd.Process)
	_ = r.Close()
	select {
	case <-exited:
	case <-time.After(killGrace):
	}
	return err
}

// tail keeps the last lines written to it.
type tail struct {
	text  []byte
	isCut bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.text = append(t.text, p...)
	if extra := len(t.text) - stderrKept; extra > 0 {
		t.text, t.isCut = t.text[extra:], true
	}
	return len(p), nil
}

// explanation quotes the lines for the end of an error message.
func (t *tail) explanation(spec Spec) string {
	text := t.text
	if t.isCut { // half a line may hold half a password, which would not be recognised
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	if message := strings.TrimSpace(string(text)); message != "" {
		return fmt.Sprintf(", after printing %q", maskSecrets(message, spec))
	}
	return ""
}
