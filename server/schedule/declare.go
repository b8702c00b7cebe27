package schedule

import (
	"cmp"
	"fmt"
	"time"

	"github.com/weir/weir/filter"
)

// standInCapacity bounds the size of an unbuilt filter, which keeps its adds in a journal anyway.
const standInCapacity = 1024

// declare brings the keyspace's declarations in line with the file's, and logs nothing if they are.
func (s *Scheduler) declare(filters []Filter) error {
	if s.Keyspace.Level() < filter.SecondLevel {
		// A member that has just joined learns its group's level while it waits for this entry.
		if err := s.commit(s.missingFilters(filters)); err != nil || s.Keyspace.Level() < filter.SecondLevel {
			return err
		}
	}
	return s.commit(append(s.changedDeclarations(filters), s.endedDeclarations(filters)...))
}

func (s *Scheduler) commit(mutations []filter.Mutation) error {
	if len(mutations) == 0 {
		return nil
	}
	entry := filter.Entry{Mutations: mutations}
	var refusal error
	var outdated int64
	err := s.Keyspace.Commit(&entry, func(tx *filter.Tx) {
		for range entry.Mutations {
			result := tx.Next()
			refusal, outdated = cmp.Or(refusal, result.Err), outdated+result.N // only a heartbeat counts anything
		}
	})
	if err := cmp.Or(err, refusal); err != nil {
		return fmt.Errorf("declaring the configured filters: %w", err)
	}
	if outdated > 0 {
		s.Logger.Warn("the data was last in use long ago, so filters with live sources answer \"maybe\" until they are rebuilt", "filters", outdated)
	}
	return nil
}

func (s *Scheduler) declaration(f Filter) filter.Declaration {
	settings := f.Options.Apply(s.Defaults(f.Kind))
	settings.Capacity = min(settings.Capacity, standInCapacity)
	declaration := filter.Declaration{Settings: settings, Source: f.Source.Digest(), Live: f.Source.IsLive()}
	if f.Follow != nil {
		declaration.Follow = filter.Follow{Database: f.Source.Place(), MaxLag: f.Follow.MaxLag}
	}
	return declaration
}

// missingFilters creates the declared filters that are missing, which is all that a group can do until it is upgraded.
func (s *Scheduler) missingFilters(filters []Filter) (mutations []filter.Mutation) {
	for _, f := range filters {
		var missing bool
		s.Keyspace.Read(func(v filter.View) { missing = v.At(f.Key) == nil })
		if missing {
			settings := s.declaration(f).Settings
			settings.Fold = false // the key must answer "maybe" even though its rebuild will be refused
			mutations = append(mutations, &filter.BeginRebuild{Key: f.Key, Settings: settings, DeclareOnly: true})
		}
	}
	return mutations
}

// changedDeclarations returns the declarations that the keyspace lacks, and then a heartbeat if one is due.
func (s *Scheduler) changedDeclarations(filters []Filter) (mutations []filter.Mutation) {
	member := s.Keyspace.Member()
	for _, f := range filters {
		var stored filter.Declaration
		s.Keyspace.Read(func(v filter.View) { stored, _ = v.Declared(f.Key).By(member) })
		if wanted := s.declaration(f); !sameDeclaration(stored, wanted) {
			mutations = append(mutations, &filter.Declare{Key: f.Key, Member: member, Declaration: wanted})
		}
	}
	if s.heartbeatDue() {
		mutations = append(mutations, &filter.Heartbeat{MaxSilence: maxSilence})
	}
	return mutations
}

// sameDeclaration leaves out the salt, which is drawn afresh each time.
func sameDeclaration(stored, wanted filter.Declaration) bool {
	wanted.Settings.Salt = stored.Settings.Salt
	return stored == wanted
}

func (s *Scheduler) heartbeatDue() (due bool) {
	s.Keyspace.Read(func(v filter.View) {
		silence := time.Since(time.UnixMilli(v.LastHeartbeat()))
		if s.Left == nil { // the clock was set back, where in a group another's may just be ahead
			silence = silence.Abs()
		}
		for _, key := range v.DeclaredKeys() {
			due = due || silence >= heartbeatEvery && v.Declared(key).Live
		}
	})
	return due
}

// endedDeclarations withdraws this member's that its file lacks, and those of members that have left.
func (s *Scheduler) endedDeclarations(filters []Filter) (mutations []filter.Mutation) {
	inFile := map[filter.Key]bool{}
	for _, f := range filters {
		inFile[f.Key] = true
	}
	var stored []*filter.Undeclare
	s.Keyspace.Read(func(v filter.View) {
		for _, key := range v.DeclaredKeys() {
			for _, member := range v.Declared(key).Members() {
				stored = append(stored, &filter.Undeclare{Key: key, Member: member})
			}
		}
	})
	for _, m := range stored {
		isOwn := m.Member == s.Keyspace.Member()
		if isOwn && !inFile[m.Key] || !isOwn && (s.Left == nil || s.Left(m.Member)) {
			mutations = append(mutations, m)
		}
	}
	return mutations
}
