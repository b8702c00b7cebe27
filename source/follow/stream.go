package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// hurryAfter is how long a fence waits for the stream before it presses the server.
	hurryAfter = 2 * time.Millisecond
	// A server that takes answerTimeout over a question is given up, and its stream with it.
	answerTimeout    = 10 * time.Second
	acknowledgeEvery = time.Second
	surveyEvery      = 2 * time.Second
	// A doubt brings the next survey forward, but each is a new connection, and doubts can come with every write.
	leastSurveyGap = 250 * time.Millisecond
)

// ErrBehind means that the stream did not reach a fence in time.
var ErrBehind = errors.New("the change stream is behind the database")

// Stream follows the tables of one database until it is closed or lost. It is safe for concurrent use.
type Stream struct {
	// Tables are in the order of the spec's columns.
	Tables []*Table

	db      database
	sink    Sink
	backlog *backlog
	changed chan struct{} // a table needs an inspection

	ctx     context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup

	asking sync.Mutex // one connection carries the fences, and the questions that go with them

	mu        sync.Mutex
	delivered uint64        // the sink has every key up to this position
	advanced  chan struct{} // closes when that moves
}

// Open starts a stream, which lasts until ctx ends at the longest. A table that cannot be
// followed does not hold up the others, and is tried again and again. If none can, Open fails.
func Open(ctx context.Context, spec Spec, sink Sink) (*Stream, error) {
	db, err := newDatabase(spec)
	if err != nil {
		return nil, err
	}
	return open(ctx, db, spec.Columns, sink)
}

func open(ctx context.Context, db database, columns []Column, sink Sink) (*Stream, error) {
	if err := checkAny(ctx, db, columns); err != nil {
		return nil, err
	}
	s := &Stream{db: db, sink: sink, changed: make(chan struct{}, 1), advanced: make(chan struct{})}
	s.Tables = newTables(columns, func() { signal(s.changed) })
	position, err := db.subscribe(ctx, s.Tables)
	if err != nil {
		db.close()
		return nil, err
	}
	s.delivered, s.backlog = position, newBacklog(len(columns), position)
	s.ctx, s.end = context.WithCancelCause(ctx)
	for _, work := range []func() error{s.receive, s.deliver, s.acknowledge, s.survey} {
		s.workers.Go(func() { s.end(work()) })
	}
	return s, nil
}

// checkAny spares the server a stream that no table could use.
func checkAny(ctx context.Context, db database, columns []Column) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	tables := newTables(columns, func() {})
	problems := []error{db.survey(ctx, tables)}
	if problems[0] == nil && slices.ContainsFunc(tables, func(t *Table) bool { return t.problem == nil }) {
		return nil
	}
	for _, t := range tables {
		problems = append(problems, t.problem)
	}
	return errors.Join(problems...)
}

// Context ends when the stream does, and its cause says why.
func (s *Stream) Context() context.Context { return s.ctx }

// Close ends the stream, and frees what the server holds for it.
func (s *Stream) Close() {
	s.end(nil)
	s.workers.Wait()
	s.asking.Lock()
	defer s.asking.Unlock()
	s.db.close()
}

func (s *Stream) receive() error { return s.db.receive(s.ctx, s.backlog) }

func (s *Stream) deliver() error {
	for {
		select {
		case <-s.backlog.due:
		case <-s.ctx.Done():
			return nil
		}
		batch := s.backlog.take()
		var adding sync.WaitGroup
		for i, keys := range batch.tables {
			if len(keys.items) > 0 {
				adding.Go(func() { s.add(s.Tables[i], keys) })
			}
		}
		adding.Wait()
		s.advance(batch.position)
	}
}

func (s *Stream) add(t *Table, keys keys) {
	t.expect(delivery{after: s.sink.Index(), transactions: keys.transactions})
	if err := s.sink.Add(t.number, keys.items); err != nil {
		t.doubt(fmt.Errorf("its filter did not take a row's key (%w)", err))
	}
}

func (s *Stream) advance(position uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.advanced)
	s.delivered, s.advanced = position, make(chan struct{})
}

func (s *Stream) progress() (position uint64, advanced <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.delivered, s.advanced
}

func (s *Stream) acknowledge() error {
	for {
		select {
		case <-time.After(acknowledgeEvery):
		case <-s.ctx.Done():
			return nil
		}
		position, _ := s.progress()
		if err := s.ask(func(ctx context.Context) error { return s.db.acknowledge(ctx, position) }); err != nil {
			return err
		}
	}
}

// errOtherServer ends a stream from a primary that has been replaced but still runs, as its fences would miss the new one's rows.
var errOtherServer = errors.New("the URL no longer leads to the server that the stream comes from")

// survey passes over a connection that fails. A server that is out of connections is the one that most needs the filter.
func (s *Stream) survey() error {
	for {
		rested := time.After(leastSurveyGap)
		ctx, cancel := context.WithTimeout(s.ctx, answerTimeout)
		err := s.db.survey(ctx, s.Tables)
		cancel()
		if _, isProblem := errors.AsType[*Problem](err); isProblem || errors.Is(err, errOtherServer) {
			return err
		}
		select {
		case <-s.changed:
			<-rested
		case <-time.After(surveyEvery):
		case <-s.ctx.Done():
			return nil
		}
	}
}

// ask gives a question the fences' connection. If it fails, the stream ends.
func (s *Stream) ask(question func(context.Context) error) error {
	s.asking.Lock()
	defer s.asking.Unlock()
	if s.ctx.Err() == nil {
		ctx, cancel := context.WithTimeout(s.ctx, answerTimeout)
		defer cancel()
		if err := question(ctx); err != nil {
			s.end(err)
		}
	}
	return context.Cause(s.ctx)
}

// Passage is what a fence that has passed says of the tables.
type Passage struct {
	Tables []Standing
	// Cost is about the processor time that the fence took on the server.
	Cost time.Duration
}

// Standing is what a fence says of one table.
type Standing struct {
	// Doubt is nil if the filter holds the key of every row that was committed or visible before the fence was sent.
	Doubt error
	// Visible is an index of the sink. Every row whose key it had been given by then is visible to queries, or never will be.
	Visible uint64
}

// Fence asks the database for its position, and waits until the sink has every key up to there.
// If ctx ends first it returns [ErrBehind], though not before the database has answered.
func (s *Stream) Fence(ctx context.Context) (Passage, error) {
	var at checkpoint
	err := s.ask(func(ctx context.Context) (err error) {
		at, err = s.db.locate(ctx)
		return err
	})
	if err == nil {
		err = s.await(ctx, at.position)
	}
	if at.hasEnded == nil {
		return Passage{}, err
	}
	// The deliveries are pruned after a late fence too, or they would pile up while the stream is behind.
	passage, index := Passage{Cost: at.cost}, s.sink.Index()
	for _, t := range s.Tables {
		passage.Tables = append(passage.Tables, Standing{Doubt: t.Doubt(), Visible: t.visibleUpTo(index, at.hasEnded)})
	}
	if err != nil {
		return Passage{}, err
	}
	return passage, nil
}

func (s *Stream) await(ctx context.Context, position uint64) error {
	slow := time.After(hurryAfter)
	for {
		delivered, advanced := s.progress()
		if delivered >= position {
			return context.Cause(s.ctx)
		}
		select {
		case <-advanced:
		case <-slow:
			if err := s.ask(func(ctx context.Context) error { return s.db.hurry(ctx, position) }); err != nil {
				return err
			}
		case <-ctx.Done():
			return ErrBehind
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
	}
}
