package bloom

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// model is a filter as docs/bloom.md defines it, a bit at a time. It takes only
// each layer's geometry from the real one.
type model struct {
	filter *Filter
	bits   [][]byte
	counts []uint64
}

func (m *model) positions(layer int, item []byte) (positions []uint64) {
	l, h := m.filter.layers()[layer], m.filter.hash(item)
	for round := range uint64(l.rounds) {
		if m.filter.Imported() {
			positions = append(positions, (h.H1+round*h.H2)%(8*l.size()))
			continue
		}
		offset, seed := locate(h, roundKey(m.filter.salt, uint16(round)), int(l.size()))
		for _, multiplier := range multipliers[:l.probes] {
			positions = append(positions, 8*offset+uint64(seed*multiplier>>23))
		}
	}
	return positions
}

func (m *model) contains(item []byte) bool {
	for i, bits := range m.bits {
		if !slices.ContainsFunc(m.positions(i, item), func(p uint64) bool { return bits[p/8]>>(p%8)&1 == 0 }) {
			return true
		}
	}
	return false
}

func (m *model) add(item []byte) (added bool, err error) {
	if m.contains(item) {
		return false, nil
	}
	last := len(m.bits) - 1
	if last < 0 || m.counts[last] == m.filter.layers()[last].capacity {
		last++
		if last > 0 && m.filter.expansion == 0 {
			return false, ErrFull
		}
		m.bits, m.counts = append(m.bits, make([]byte, m.filter.layers()[last].size())), append(m.counts, 0)
	}
	for _, p := range m.positions(last, item) {
		m.bits[last][p/8] |= 1 << (p % 8)
	}
	m.counts[last]++
	return true, nil
}

func (m *model) addAll(items [][]byte) ([]bool, error) {
	answers := []bool{}
	for _, item := range items {
		added, err := m.add(item)
		if err != nil {
			return answers, err
		}
		answers = append(answers, added)
	}
	return answers, nil
}

func TestAnyBatchingMatchesTheModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	universe := numbered("item:", 700)
	for trial := range 48 {
		config := Config{
			Capacity: 1 + random.Uint64N(300), ErrorRate: []float64{0.4, 0.01, 1e-5}[trial%3],
			Expansion: trial / 3 % 4, Salt: random.Uint64(),
		}
		m := model{filter: mustNew(t, config)}
		if trial >= 24 && config.Expansion > 0 {
			m.filter = emptyImported(t, config.Capacity, config.ErrorRate, uint32(config.Expansion))
		}
		var acknowledged [][]byte
		for step := range 12 {
			items := make([][]byte, random.IntN([]int{5, 20, 300}[step%3]))
			for i := range items {
				items[i] = universe[random.IntN(len(universe))]
			}
			added, err := addSomehow(m.filter, items, step%2 == 0)
			want, wantErr := m.addAll(items)
			require.Equal(t, wantErr, err, config)
			require.Equal(t, want, added, config)
			acknowledged = append(acknowledged, items[:len(added)]...)
			m.filter = reloaded(t, m.filter)
		}
		require.Equal(t, slices.Concat(m.bits...), bitsOf(m.filter), config)
		require.NotContains(t, lookUp(t, m.filter, acknowledged), false, config)
		for i, found := range lookUp(t, m.filter, universe) {
			require.Equal(t, m.contains(universe[i]), found, config)
		}
	}
}

func addSomehow(f *Filter, items [][]byte, hashFirst bool) ([]bool, error) {
	added := make([]bool, len(items))
	if !hashFirst {
		done, err := f.AddAll(items, added)
		return added[:done], err
	}
	hashes := make([]Hash, len(items))
	f.HashAll(hashes, items)
	done, err := f.AddHashes(hashes, added)
	return added[:done], err
}
