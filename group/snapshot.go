package group

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"log/slog"
	"math"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/codec"
)

// A snapshot goes from the leader's disk to a member's as one request, so it never has to fit in memory:
//
//	length | Raft's message, with the state as its snapshot's data | the filters, as a backup

// maxSending is how many snapshots a leader sends at once to sidecars, and again to the other members. docs/group.md states it.
const maxSending = 4

// A snapshotSender sends snapshots to members whose next entry has left the log.
type snapshotSender struct {
	life   *lifecycle
	logger *slog.Logger
	export func() (state []byte, filters io.ReadCloser, _ error)
	upload func(to uint64, body io.Reader) error
	// These hold a token for each snapshot being sent. A majority may depend on a voter, so it never waits for a sidecar.
	voterSlots, sidecarSlots chan struct{}
}

func newSnapshotSender(life *lifecycle, logger *slog.Logger,
	export func() ([]byte, io.ReadCloser, error), upload func(uint64, io.Reader) error,
) *snapshotSender {
	return &snapshotSender{
		life: life, logger: logger, export: export, upload: upload,
		voterSlots: make(chan struct{}, maxSending), sidecarSlots: make(chan struct{}, maxSending),
	}
}

// send returns what Raft must be told. After a failure it waits first, as Raft tries again at once.
func (s *snapshotSender) send(m *raftpb.Message, toSidecar bool) raft.SnapshotStatus {
	slots := s.voterSlots
	if toSidecar {
		slots = s.sidecarSlots
	}
	select {
	case slots <- struct{}{}:
	case <-s.life.ctx.Done():
		return raft.SnapshotFailure
	}
	began, to := time.Now(), filter.MemberName(m.GetTo())
	err := s.transfer(m)
	<-slots
	if err == nil {
		s.logger.Info("sent a snapshot", "to", to, "took", time.Since(began).Round(time.Millisecond))
		return raft.SnapshotFinish
	}
	if running := s.life.sleep(s.life.ctx, electionAfter); running {
		s.logger.Warn("could not send a snapshot", "to", to, "error", err)
	}
	return raft.SnapshotFailure
}

func (s *snapshotSender) transfer(m *raftpb.Message) error {
	state, filters, err := s.export()
	if err != nil {
		return err
	}
	defer filters.Close()
	var head bytes.Buffer
	m.Snapshot = &raftpb.Snapshot{Data: state}
	if _, err := protodelim.MarshalTo(&head, m); err != nil {
		return err
	}
	return s.upload(m.GetTo(), io.MultiReader(&head, filters))
}

// importedFilters are another member's, on disk beside this one's. See [persist.Import].
type importedFilters interface {
	Install(pause func(replaceFilters func() error) error) error
	Discard()
}

// A receivedSnapshot is on disk, and not yet installed.
type receivedSnapshot struct {
	state   state
	filters importedFilters
}

// A snapshotReceiver stores one snapshot at a time, and then offers it to Raft.
type snapshotReceiver struct {
	build  build
	logger *slog.Logger
	store  func(state []byte, filters io.Reader) (importedFilters, error)
	offer  func(*raftpb.Message, *receivedSnapshot) (accepted bool)

	busy sync.Mutex
}

func (r *snapshotReceiver) receive(from string, body io.Reader) error {
	if !r.busy.TryLock() {
		return errors.New("another snapshot is arriving")
	}
	defer r.busy.Unlock()
	r.logger.Info("receiving a snapshot", "from", from)
	m, snapshot := new(raftpb.Message), new(receivedSnapshot)
	if err := r.read(bufio.NewReader(body), m, snapshot); err != nil {
		err = snapshot.state.level.explain(err, r.build)
		r.logger.Warn("could not receive a snapshot", "from", from, "error", err)
		return err
	}
	m.Snapshot = snapshot.state.snapshot()
	if accepted := r.offer(m, snapshot); !accepted {
		snapshot.filters.Discard()
	}
	return nil
}

func (r *snapshotReceiver) read(input *bufio.Reader, m *raftpb.Message, snapshot *receivedSnapshot) (err error) {
	framing := protodelim.UnmarshalOptions{MaxSize: math.MaxInt32} // the state may hold parts of large writes
	if err := framing.UnmarshalFrom(input, m); err != nil {
		return err
	}
	encodedState := m.GetSnapshot().GetData()
	if err := codec.Decode(encodedState, snapshot.state.code); err != nil {
		return err
	}
	if err := snapshot.state.level.check(r.build); err != nil {
		return err
	}
	snapshot.filters, err = r.store(encodedState, input)
	return err
}
