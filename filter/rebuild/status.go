package rebuild

import (
	"time"

	"github.com/weir/weir/filter"
)

// Status describes a key's job, and how the last one since the server started
// ended. [filter.Filter.Rebuilt] describes the last success, across restarts.
type Status struct {
	Running    bool
	Committing bool
	// Elsewhere means that another member of the group runs it, so that only its name is known.
	Elsewhere bool
	Job       string
	Began     time.Time
	// Items have arrived from the source, and Built of them are in the new filter.
	Items, Built uint64

	// LastError is empty unless the latest attempt to end failed.
	LastError string
	LastEnded time.Time

	Note
}

// Note is what a scheduler has to report of a key that it keeps built.
type Note struct {
	// Overdue means that the time for a rebuild is long past, and none has succeeded.
	Overdue bool
	// Disputed means that the members of the group declare different sources.
	Disputed bool
}

// SetNote replaces the note in a key's Status.
func (js *Jobs) SetNote(key filter.Key, note Note) {
	js.mu.Lock()
	defer js.mu.Unlock()
	js.notes[key] = note
	if note == (Note{}) {
		delete(js.notes, key)
	}
}

// State is idle, receiving, committing or elsewhere.
func (s Status) State() string {
	switch {
	case s.Elsewhere:
		return "elsewhere"
	case s.Committing:
		return "committing"
	case s.Running:
		return "receiving"
	}
	return "idle"
}

// Status is cheap, and may be called while a [filter.View] is open. It can show
// a job for a tenth of a second after its key has gone.
func (js *Jobs) Status(key filter.Key) Status {
	js.mu.Lock()
	defer js.mu.Unlock()
	last := js.outcomes[key]
	status := Status{LastEnded: last.ended, Note: js.notes[key]}
	if last.err != nil {
		status.LastError = last.err.Error()
	}
	if j := js.running[key]; j != nil {
		status.Running, status.Committing, status.Job, status.Began = true, j.committing(), j.Name, j.began
		status.Items = j.received.Load()
		status.Built = min(j.built.Load(), status.Items)
	}
	return status
}

// Inspect is Status without its lag, and fails if the key holds the other kind of filter.
func (js *Jobs) Inspect(key filter.Key, kind filter.Kind) (Status, error) {
	_, err := js.current(key, kind)
	status := js.Status(key)
	if claim, elsewhere := js.elsewhere(key); elsewhere {
		status.Elsewhere, status.Job = true, claim.Job
	}
	return status, err
}

type outcome struct {
	ID
	items uint64
	err   error
	ended time.Time
}

func (js *Jobs) lastOutcome(key filter.Key) outcome {
	js.mu.Lock()
	defer js.mu.Unlock()
	return js.outcomes[key]
}

// NoteFailure records an attempt that could not begin.
func (js *Jobs) NoteFailure(id ID, err error) {
	js.mu.Lock()
	js.remember(outcome{ID: id, err: err})
	js.mu.Unlock()
	js.logger.Error("rebuild could not begin", "db", id.Key.DB, "key", id.Key.Name, "error", err)
}

func (js *Jobs) finish(j *job) {
	js.mu.Lock()
	delete(js.running, j.Key)
	js.remember(outcome{ID: j.ID, items: j.received.Load(), err: j.err})
	js.mu.Unlock()
	logger := js.logger.With("db", j.Key.DB, "key", j.Key.Name, "job", j.Name,
		"items", j.received.Load(), "took", time.Since(j.began).Round(time.Millisecond))
	if j.err != nil {
		logger.Warn("rebuild failed", "error", j.err)
	} else {
		logger.Info("rebuilt", "carried", j.carried.len(), "missed", j.missed)
	}
}

// remember makes room by forgetting the oldest outcome of a key that has no source.
func (js *Jobs) remember(latest outcome) {
	latest.ended = time.Now()
	js.outcomes[latest.Key] = latest
	if len(js.outcomes) <= maxOutcomes+len(js.sources) {
		return
	}
	var oldest outcome
	for key, o := range js.outcomes {
		if js.sources[key] == nil && key != latest.Key && (oldest.ended.IsZero() || o.ended.Before(oldest.ended)) {
			oldest = o
		}
	}
	delete(js.outcomes, oldest.Key)
}
