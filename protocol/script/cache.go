package script

import (
	"bytes"
	"sync"
)

// maxCacheSize is the memory for compiled scripts, which is enough for several thousand.
const maxCacheSize = 32 << 20

// Cache keeps compiled scripts. When it is full it drops some at random, and their clients
// send them again after NOSCRIPT. The zero value is empty, and safe for concurrent use.
type Cache struct {
	mu       sync.RWMutex
	bySHA    map[string]*Program
	bySource map[string]*Program // so that EVAL need not work out the digest
	size     int
}

// Find returns the script with that digest, in either case, or nil.
func (c *Cache) Find(sha []byte) *Program {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if p := c.bySHA[string(sha)]; p != nil || len(sha) > 40 {
		return p
	}
	return c.bySHA[string(bytes.ToLower(sha))]
}

// Load compiles a script, unless the cache has it.
func (c *Cache) Load(source []byte) (*Program, error) {
	c.mu.RLock()
	p := c.bySource[string(source)]
	c.mu.RUnlock()
	if p != nil {
		return p, nil
	}
	p, err := Compile(source)
	if err == nil {
		c.add(p)
	}
	return p, err
}

func (c *Cache) add(p *Program) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySHA == nil {
		c.bySHA, c.bySource = map[string]*Program{}, map[string]*Program{}
	}
	c.remove(c.bySHA[p.SHA])
	for _, other := range c.bySHA {
		if c.size+p.size <= maxCacheSize {
			break
		}
		c.remove(other)
	}
	c.bySHA[p.SHA], c.bySource[string(p.Source)] = p, p
	c.size += p.size
}

func (c *Cache) remove(p *Program) {
	if p != nil {
		delete(c.bySHA, p.SHA)
		delete(c.bySource, string(p.Source))
		c.size -= p.size
	}
}

// Flush forgets every script.
func (c *Cache) Flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bySHA, c.bySource, c.size = nil, nil, 0
}
