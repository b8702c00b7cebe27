// Package syntax reads the one-line synopses of weir's commands, from which
// their arity, keys and hints all follow:
//
//	key [EXPANSION rate] <FOUND|MISSING> item...
//
// Capitals are literal, [ ] is optional, < > groups, | separates choices, and ... repeats.
package syntax

import (
	"math"
	"regexp"
	"strings"
)

// Unbounded is the most words that a repeated argument can take.
const Unbounded = math.MaxInt32

// Arg is a word, a sequence of Parts, or a Choice between them.
type Arg struct {
	Word               string
	Parts              []Arg
	Choice             bool
	Optional, Repeated bool
}

var token = regexp.MustCompile(`\.\.\.|[\[\]<>|]|[\w-]+`)

// Parse returns a synopsis's arguments, as one sequence.
func Parse(synopsis string) Arg {
	p := parser(token.FindAllString(synopsis, -1))
	return Arg{Parts: p.sequence()}
}

type parser []string

func (p *parser) take(token string) bool {
	found := len(*p) > 0 && (*p)[0] == token
	if found {
		*p = (*p)[1:]
	}
	return found
}

func (p *parser) sequence() (parts []Arg) {
	for len(*p) > 0 && !strings.ContainsAny((*p)[0], "]>|") {
		var arg Arg
		switch {
		case p.take("["):
			arg = p.group("]")
			arg.Optional = true
		case p.take("<"):
			arg = p.group(">")
		default:
			arg.Word, *p = (*p)[0], (*p)[1:]
		}
		arg.Repeated = p.take("...") || arg.Repeated
		parts = append(parts, arg)
	}
	return parts
}

func (p *parser) group(closer string) Arg {
	choices := Arg{Choice: true}
	for more := true; more; more = p.take("|") {
		choices.Parts = append(choices.Parts, Arg{Parts: p.sequence()}.simplified())
	}
	p.take(closer)
	return choices.simplified()
}

func (a Arg) simplified() Arg {
	if len(a.Parts) == 1 {
		return a.Parts[0]
	}
	return a
}

// Literal reports whether the argument is a word to be sent as it stands.
func (a Arg) Literal() bool { return a.Word != "" && a.Word == strings.ToUpper(a.Word) }

// Words is the least and the most words that the argument takes.
func (a Arg) Words() (least, most int) {
	if a.Word != "" {
		least, most = 1, 1
	}
	for i, part := range a.Parts {
		partLeast, partMost := part.Words()
		if a.Choice && i > 0 {
			least, most = min(least, partLeast), max(most, partMost)
		} else {
			least, most = least+partLeast, min(most+partMost, Unbounded)
		}
	}
	if a.Optional {
		least = 0
	}
	if a.Repeated {
		most = Unbounded
	}
	return least, most
}
