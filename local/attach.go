package local

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sys/unix"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/sharing"
)

const (
	// checkGap is how soon a filter that nobody asks lets go of memory that the server has dropped.
	checkGap = time.Second
	// The wait after an attempt to attach doubles with each failure, between these.
	shortestWait = 10 * time.Millisecond
	longestWait  = 2 * time.Second
	// attachTimeout allows for the server's move of a very large filter into shared memory.
	attachTimeout = 2 * time.Minute
	// maxMargin is the most of a header's time that is given up to doubt about the clocks.
	maxMargin = 50 * time.Millisecond
)

var (
	errOtherClock = errors.New("the server reads another clock, as it does in another time namespace")
	errSlowAnswer = errors.New("the server took too long to show that it reads the same clock")
)

// keepAttached maps the key again whenever its view is of no more use. Lookups use the socket meanwhile.
func (f *Filter) keepAttached() {
	checks := time.Tick(checkGap)
	for wait := shortestWait; ; {
		select {
		case <-time.After(wait):
		case <-f.lifetime.Done():
			return
		}
		if v := f.view.Load(); v != nil && v.served() {
			select {
			case <-f.stale:
			case <-checks:
			case <-f.lifetime.Done():
				return
			}
			if v.served() {
				continue
			}
		}
		v, err := f.attach(f.lifetime)
		// While the server is down, its last memory can still say "maybe".
		if old := f.view.Load(); old == nil || !old.sameGeneration() || !errors.Is(err, unix.ECONNREFUSED) {
			f.replaceView(v, err)
		}
		wait = min(2*wait, longestWait)
		if err == nil {
			wait = shortestWait
		}
	}
}

// requestCheck has keepAttached look at the view soon.
func (f *Filter) requestCheck() {
	select {
	case f.stale <- struct{}{}:
	default:
	}
}

// replaceView is given a view, or why there is none.
func (f *Filter) replaceView(v *view, cause error) {
	if v == nil {
		f.cause.Store(&cause)
	}
	if old := f.view.Swap(v); old != nil {
		old.retire()
	}
}

// attach logs in on a new connection, and maps what the server sends for the key.
func (f *Filter) attach(ctx context.Context) (*view, error) {
	dialed, err := new(net.Dialer).DialContext(ctx, "unix", f.options.Addr)
	if err != nil {
		return nil, err
	}
	conn := &receiver{Conn: dialed}
	defer conn.closeFiles()
	stop := context.AfterFunc(ctx, func() { _ = dialed.Close() })
	v, err := f.open(ctx, conn)
	if interrupted := !stop(); err == nil && interrupted {
		v.retire()
		return nil, ctx.Err()
	}
	if err != nil {
		_ = dialed.Close() // it may be closed already
	}
	return v, err
}

func (f *Filter) open(ctx context.Context, conn *receiver) (v *view, err error) {
	options := f.options
	options.Dialer = func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	options.Protocol, options.PoolSize, options.MinIdleConns, options.MaxRetries, options.ReadTimeout = 2, 1, 0, -1, attachTimeout
	client := redis.NewClient(&options)
	defer func() {
		if err != nil {
			_ = client.Close() // the first error says more
		}
	}()
	reply, err := client.Do(ctx, "LOCAL.OPEN", f.key).Text()
	if err != nil {
		return nil, err
	}
	d, err := sharing.Decode([]byte(reply))
	if err != nil {
		return nil, err
	}
	// The server read its clock between the request and the reply, so it is ahead by no more than the margin.
	margin := d.Asked.Sub(conn.lastWrite)
	switch {
	case margin < 0 || d.Asked > clock.Now():
		return nil, errOtherClock
	case margin > maxMargin:
		return nil, errSlowAnswer
	}
	v, err = newView(d, conn.files)
	if err == nil {
		v.margin, v.connection = margin, client
	}
	return v, err
}

// receiver is a Unix connection that keeps the descriptors that arrive on it.
type receiver struct {
	net.Conn
	files     []int
	lastWrite clock.Time
}

func (r *receiver) Write(data []byte) (int, error) {
	r.lastWrite = clock.Now()
	return r.Conn.Write(data)
}

func (r *receiver) Read(data []byte) (int, error) {
	const descriptorSize = 4
	control := make([]byte, unix.CmsgSpace(descriptorSize*sharing.MaxFiles))
	n, controlSize, _, _, err := r.Conn.(*net.UnixConn).ReadMsgUnix(data, control)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	for _, message := range messages {
		files, _ := unix.ParseUnixRights(&message) // other messages carry none
		r.files = append(r.files, files...)
	}
	return n, err
}

// closeFiles leaves their mappings as they are.
func (r *receiver) closeFiles() {
	for _, file := range r.files {
		_ = unix.Close(file) // they were only read
	}
}
