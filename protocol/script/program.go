// Package script runs Redis's Lua scripts on gopher-lua, in a sandbox that is deterministic.
//
// A script that writes is stored in the log, and runs again on each member of a group and in
// each recovery. So the same source, arguments, seed and replies must lead to the same calls on
// every machine, and that includes the point at which a script meets a limit:
//
//	source -> gopher-lua's parser -> rewrite.go -> its compiler -> link.go -> its virtual machine
//	                                                                            |   counted by budget.go
//	                                               operators and libraries <----+
//
// gopher-lua is left with variables, calls and control flow. Its operators and libraries
// take time and memory that cannot be counted, show addresses, and round differently on each
// processor, so this package has its own. They use no clock, no order of a Go map and no state
// that outlives a run.
//
// All that a script can observe is therefore part of the stored format, as is what each step costs.
// TestScriptsReplayAsTheyFirstRan pins it. To change it, see [filter.Entry.Rules].
package script

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// chunkName is what Redis calls a script in errors.
const chunkName = "user_script"

// Program is a compiled script. It is safe for concurrent use.
type Program struct {
	Source []byte
	// SHA is the digest by which clients name the script.
	SHA string
	// HasShebang means that the first line starts with #!lua, and NoWrites that it has that flag.
	HasShebang, NoWrites bool
	// Commands are the names that the script passes to redis.call and redis.pcall as literals.
	Commands []string
	// CallsOthers means that it may call commands that are not among them.
	CallsOthers bool

	main            *lua.FunctionProto
	instructionCost int
	size            int // roughly, the bytes that it takes
	// needsLists means that the script can reach KEYS and ARGV as tables, so that each run must make them.
	needsLists bool
	// assignsGlobal means that it has an assignment that must be refused.
	assignsGlobal bool
}

func digest(data []byte) string {
	sum := sha1.Sum(data)
	return hex.EncodeToString(sum[:])
}

// Compile returns errors that are fit to follow "ERR ".
func Compile(source []byte) (*Program, error) {
	if len(source) > MaxSourceSize {
		return nil, errors.New("the script is longer than 64 KiB")
	}
	p := &Program{Source: append([]byte(nil), source...), SHA: digest(source), instructionCost: 1, size: len(source)}
	text := string(source)
	p.HasShebang = strings.HasPrefix(text, "#!")
	if p.HasShebang {
		line, _, _ := strings.Cut(text, "\n")
		if err := p.parseShebang(line); err != nil {
			return nil, err
		}
		text = text[len(line):]
	}
	if err := p.compile(text); err != nil {
		return nil, fmt.Errorf("Error compiling script (new function): %w", err) //nolint:staticcheck // Redis's text
	}
	return p, nil
}

//nolint:staticcheck // Redis's texts
func (p *Program) parseShebang(line string) error {
	words := strings.Fields(line)
	if words[0] != "#!lua" {
		return fmt.Errorf("Unexpected engine in script shebang: %.128s", words[0])
	}
	for _, option := range words[1:] {
		flags, found := strings.CutPrefix(option, "flags=")
		if !found {
			return fmt.Errorf("Unknown lua shebang option: %.128s", option)
		}
		for flag := range strings.SplitSeq(flags, ",") {
			switch flag {
			case "no-writes":
				p.NoWrites = true
			case "", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys":
			default:
				return fmt.Errorf("Unexpected flag in script shebang: %.128s", flag)
			}
		}
	}
	return nil
}

func (p *Program) compile(text string) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // from the rewriter, or a fault in the compiler
			err = fmt.Errorf("%s:%v", chunkName, cause)
		}
	}()
	chunk, err := parse.Parse(strings.NewReader(text), chunkName)
	if syntax, ok := errors.AsType[*parse.Error](err); ok {
		line, token := syntax.Pos.Line, syntax.Token
		if line == parse.EOF {
			line, token = strings.Count(text, "\n")+1, "<eof>"
		}
		return fmt.Errorf("%s:%d: %s near '%.128s'", chunkName, line, syntax.Message, token)
	}
	if err != nil {
		return err
	}
	p.main, err = lua.Compile((&rewriter{program: p}).block(chunk), chunkName)
	if err != nil {
		return err
	}
	functions := withInner(p.main)
	for _, function := range functions {
		p.finish(function)
	}
	p.link(functions)
	return nil
}

// withInner returns a function and all those inside it.
func withInner(function *lua.FunctionProto) []*lua.FunctionProto {
	functions := []*lua.FunctionProto{function}
	for i := 0; i < len(functions); i++ {
		functions = append(functions, functions[i].FunctionPrototypes...)
	}
	return functions
}

// finish prepares a function, and works out what it costs.
func (p *Program) finish(function *lua.FunctionProto) {
	const bytesPerFunction, bytesPerInstruction = 4 << 10, 48
	p.size += bytesPerFunction + bytesPerInstruction*len(function.Code)
	function.IsVarArg &^= lua.VarArgNeedsArg // Lua 5.0's table "arg", which each call would build
	captured := 0
	for _, inner := range function.FunctionPrototypes {
		captured += int(inner.NumUpvalues)
	}
	// Each return walks a list of the variables that closures have captured, and a recursion can make that long.
	if function != p.main {
		p.instructionCost = max(p.instructionCost, 1+min(captured, int(function.NumUsedRegisters))/2)
	}
}
