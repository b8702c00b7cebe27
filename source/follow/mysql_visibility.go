package follow

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/source/sql"
)

// mysqlVisibility knows which of the stream's transactions have ended. It numbers them from 1, in the log's order.
//
// A transaction is in the log before its rows are visible, and stays so for long if it waits for a semi-synchronous
// replica. Without GTIDs, MySQL does not say how far its commits have got. But a commit ends before its statement
// does. So a transaction has ended once every statement that was running when it was received has.
//
// An XA transaction's rows are logged when it is prepared. It ends with the later transaction that is its XA COMMIT.
type mysqlVisibility struct {
	mu       sync.Mutex
	received uint64 // transactions, whole
	ended    uint64 // and so have all before it, but for those in awaiting

	prepared map[string]uint64 // by XA id
	awaiting map[uint64]uint64 // from a prepared transaction to the one that decided it, or to 0

	samples []receipt // oldest first, and all beyond ended
}

// A receipt says that the transactions up to a number had been received by a time.
type receipt struct {
	transaction uint64
	by          time.Time
}

// current is the number of the transaction whose rows are coming.
func (v *mysqlVisibility) current() uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.received + 1
}

func (v *mysqlVisibility) commit() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.received++
}

func (v *mysqlVisibility) prepare(xid string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.prepared == nil {
		v.prepared, v.awaiting = map[string]uint64{}, map[uint64]uint64{}
	}
	v.received++
	v.prepared[xid], v.awaiting[v.received] = v.received, 0
}

func (v *mysqlVisibility) decide(xid string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.received++
	if transaction, ok := v.prepared[xid]; ok {
		v.awaiting[transaction] = v.received
		delete(v.prepared, xid)
	}
}

func (v *mysqlVisibility) hasEnded(transaction uint64) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	_, isAwaiting := v.awaiting[transaction]
	return transaction <= v.ended && !isAwaiting
}

// mayBeCommitting leaves out the states in which a long statement spends its time, and in which none commits.
func mayBeCommitting(p sql.MySQLProcess) bool {
	switch p.Command {
	case "Sleep", "Daemon", "Binlog Dump", "Binlog Dump GTID":
		return false
	}
	switch p.State {
	case "executing", "Sending data", "Sending to client", "Writing to net", "Creating sort index",
		"User sleep", "User lock", "altering table", "copy to tmp table", "Waiting for table metadata lock":
		return false
	}
	return true
}

// update asks the server about its running statements, unless every transaction is known to have ended.
func (v *mysqlVisibility) update(ctx context.Context, conn *sql.MySQLConn) error {
	if !v.sample() {
		return nil
	}
	asked := time.Now()
	processes, err := conn.Processes(ctx)
	if err != nil {
		return err
	}
	var oldest time.Duration
	for _, p := range processes {
		if mayBeCommitting(p) {
			oldest = max(oldest, p.Age.Abs()+time.Second) // an age is rounded down
		}
	}
	v.endUpTo(asked.Add(-oldest))
	return nil
}

// sample notes how much has been received by now, and reports whether any of it may not have ended.
func (v *mysqlVisibility) sample() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	last := v.ended
	if len(v.samples) > 0 {
		last = v.samples[len(v.samples)-1].transaction
	}
	if v.received > last {
		v.samples = append(v.samples, receipt{v.received, time.Now()})
	}
	return len(v.samples) > 0
}

// endUpTo takes a time before which no statement began that could still be committing.
func (v *mysqlVisibility) endUpTo(horizon time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for len(v.samples) > 0 && !v.samples[0].by.After(horizon) {
		v.ended = v.samples[0].transaction
		v.samples = slices.Delete(v.samples, 0, 1)
	}
	maps.DeleteFunc(v.awaiting, func(_, decision uint64) bool { return decision != 0 && decision <= v.ended })
}
