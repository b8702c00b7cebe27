// Command reference writes the command reference, from the server's own table, to the file that it is given.
package main

import (
	"log"
	"os"

	"github.com/weir/weir/protocol"
)

const introduction = `# Commands

<!-- Generated from the command table by "make generate". -->

weir speaks RESP2 and RESP3, and takes inline commands. Replies and error texts are RedisBloom's;
[differences.md](differences.md) has the exceptions. In RESP3 the answers 1 and 0 of adds and lookups are booleans.

Capitals are sent as they stand, in any letter case. Square brackets mark what is optional, angle
brackets a group, a bar a choice, and three dots what may repeat.
`

func main() {
	if err := os.WriteFile(os.Args[1], []byte(introduction+protocol.Reference()), 0o644); err != nil {
		log.Fatal(err)
	}
}
