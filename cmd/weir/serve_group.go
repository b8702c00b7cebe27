package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/weir/weir/group"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/server"
)

// secretVariable has no flag, which every user of the machine could read.
const secretVariable = "WEIR_GROUP_SECRET"

func groupFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("group-listen", "", "be a member of a group, and listen for the others at `HOST:PORT`; needs "+secretVariable),
		textFlag("group-advertise", "", "`HOST:PORT` at which the others reach this node (default: --group-listen, or the host's name if that is every address)"),
		textFlag("join", "", "group `ADDRESSES` of the voters, separated by commas or spaces; this node's own may be among them"),
		&cli.BoolFlag{Name: "sidecar", Usage: "hold a full copy, and never vote", Sources: env("sidecar")},
		&cli.DurationFlag{
			Name: "group-drop-after", Value: group.DefaultDropAfter, Sources: env("group-drop-after"),
			Usage: "while this node leads, drop a sidecar that has been silent for this `DURATION`",
		},
		&cli.DurationFlag{
			Name: "group-lease", Value: group.DefaultLease, Sources: env("group-lease"),
			Usage: "`DURATION` of a read lease, which spares lookups a trip to the leader; a dead holder delays writes that long; 0 turns leases off",
		},
	}
}

func configureGroup(cmd *cli.Command, config *server.Config) (err error) {
	member := &server.GroupConfig{Listen: cmd.String("group-listen"), Options: group.Options{
		Address: cmd.String("group-advertise"), Join: addressList(cmd.String("join")),
		Sidecar: cmd.Bool("sidecar"), DropAfter: cmd.Duration("group-drop-after"), Lease: cmd.Duration("group-lease"),
	}}
	secret := os.Getenv(secretVariable)
	switch {
	case member.Listen == "" && (member.Address != "" || len(member.Join) > 0 || member.Sidecar):
		return errors.New("--join, --sidecar and --group-advertise need --group-listen")
	case member.Listen == "":
		return nil
	case secret == "":
		return errors.New("a group needs " + secretVariable + `, the same on every member; make one with "openssl rand -hex 32"`)
	case config.EverySecond:
		return errors.New("a member of a group needs --appendfsync always: a write is acknowledged once a majority has it on disk")
	case member.DropAfter < time.Second:
		return errors.New("--group-drop-after must be at least 1s")
	case member.Lease != 0 && (member.Lease < group.MinLease || member.Lease > group.MaxLease):
		return fmt.Errorf("--group-lease must be 0, or from %v to %v", group.MinLease, group.MaxLease)
	}
	for flag, addresses := range map[string][]string{"group-listen": {member.Listen}, "group-advertise": addressList(member.Address), "join": member.Join} {
		for _, address := range addresses {
			if _, port, err := net.SplitHostPort(address); err != nil || !isPort(port) {
				return fmt.Errorf("--%s: %q is not HOST:PORT", flag, address)
			}
		}
	}
	if len(secret) < 16 {
		config.Logger.Warn(secretVariable + " is short enough to guess; use at least 16 random characters")
	}
	member.Credentials, err = wire.NewCredentials(secret)
	config.Group = member
	return err
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}
