package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/group"
	"github.com/weir/weir/protocol/command"
)

func groupCommand() *cli.Command {
	return &cli.Command{
		Name:  "group",
		Usage: "show and change a group of servers that hold the same filters",
		Description: `Start three voters and a sidecar, all with the same WEIR_GROUP_SECRET. Then found the group, once.
   weir serve --group-listen host1:6391 --join host1:6391,host2:6391,host3:6391    # and so on host2 and host3
   weir serve --group-listen app1:6391 --join host1:6391,host2:6391,host3:6391 --sidecar
   weir group init    # on one of the voters`,
		Action: chooseCommand,
		Commands: []*cli.Command{{
			Name: "init", Usage: "found a new group, with the filters of the node at --url",
			Description: `Run this once in a group's life. The other nodes then join by themselves.
It refuses unless every node in that node's --join answers that it has no group.`,
			ArgValidator: onlyFlags, Flags: connectFlags(), Action: initGroup,
		}, {
			Name: "status", Usage: "list the members, with their roles, lag and versions",
			Description:  "Any member answers. The exit status is 1 unless there is a leader and every voter is current.",
			ArgValidator: onlyFlags, Flags: connectFlags(), Action: groupStatus,
		}, {
			Name: "remove", Usage: "take a member out of the group for good", ArgsUsage: "ID-OR-ADDRESS",
			Description: `Give the id or the address that "weir group status" shows. If the member is running, it stops.`,
			Flags:       connectFlags(), Action: removeMember,
		}, {
			Name: "recover", Usage: "make a stopped member's data a lone server's, when the majority is lost for good",
			Description: `1. Stop every member that is left, and choose the one that had applied the most.
2. Run this on its directory. It keeps every write in that log, and ends the guard's trust in each filter.
3. Empty the other members' directories. Start every node, this one without --sidecar.
4. Run "weir group init" on this one. The others join it.
5. Rebuild the filters: writes that only the lost members had are gone.`,
			ArgValidator: onlyFlags, Flags: []cli.Flag{storageFlag("`DIRECTORY` of the member's data")}, Action: recoverGroup,
		}},
	}
}

func initGroup(ctx context.Context, cmd *cli.Command) error {
	client, err := connect(ctx, cmd, "url")
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Do(ctx, "WEIR.GROUP", "INIT").Err(); err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.Root().Writer, `founded a group; "weir group status" shows the other nodes as they join`)
	return err
}

func groupStatus(ctx context.Context, cmd *cli.Command) error {
	client, err := connect(ctx, cmd, "url")
	if err != nil {
		return err
	}
	defer client.Close()
	members, err := client.Do(ctx, "WEIR.GROUP", "STATUS").Slice()
	if err != nil {
		return err
	}
	table, led := tabwriter.NewWriter(cmd.Root().Writer, 0, 0, 2, ' ', 0), false
	fmt.Fprintln(table, "ID\tADDRESS\tROLE\tSTATE\tAPPLIED\tLAG\tMAXMEMORY\tVERSION\tLEASE")
	var versions, missingVoters []string
	var isWaiting bool
	for _, member := range members {
		m, _ := member.(map[any]any)
		version := "-"
		if m["state"] == "unreachable" {
			m["applied"], m["lag"] = "-", "-"
		} else {
			version = memberVersion(m)
			versions = append(versions, version)
		}
		led = led || m["role"] == "leader" && m["state"] == "current"
		isWaiting = m["role"] == "waiting"
		if (m["role"] == "leader" || m["role"] == "follower") && m["state"] != "current" {
			missingVoters = append(missingVoters, fmt.Sprintf("%s is %v", command.DisplayName(fmt.Sprint(m["address"])), m["state"]))
		}
		limit, _ := m["maxmemory"].(int64)
		fmt.Fprintf(table, "%v\t%s\t%v\t%v\t%v\t%v\t%s\t%s\t%s\n", m["id"], command.DisplayName(fmt.Sprint(m["address"])),
			m["role"], m["state"], m["applied"], m["lag"], humanize.IBytes(uint64(limit)), version, memberLease(m))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	slices.Sort(versions)
	if distinct := slices.Compact(versions); len(distinct) > 1 {
		fmt.Fprintf(cmd.Root().ErrWriter, "the members run different versions (%s); a new kind of write is refused until every member can apply it\n",
			strings.Join(distinct, ", "))
	}
	switch {
	case isWaiting:
		return errors.New(`this node is not in a group; it joins once a node in its --join has one, and "weir group init" founds a new one`)
	case !led:
		return errors.New("no leader answers; the group needs a majority of its voters")
	case len(missingVoters) > 0:
		return fmt.Errorf("not every voter is current: %s", strings.Join(missingVoters, ", "))
	}
	return nil
}

// memberVersion says "unknown" for the first release, which neither reports its own version nor passes on another's.
func memberVersion(member map[any]any) string {
	version, _ := member["version"].(string)
	return command.DisplayName(cmp.Or(version, "unknown"))
}

func memberLease(member map[any]any) string {
	if left, _ := member["lease_ms"].(int64); left > 0 {
		return "held"
	}
	return "-"
}

func removeMember(ctx context.Context, cmd *cli.Command) error {
	if cmd.NArg() != 1 {
		return usageError(ctx, cmd, errors.New("name one member, by its id or address"), true)
	}
	client, err := connect(ctx, cmd, "url")
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.Do(ctx, "WEIR.GROUP", "REMOVE", cmd.Args().First()).Err(); err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.Root().Writer, "removed %s\n", cmd.Args().First())
	return err
}

func recoverGroup(ctx context.Context, cmd *cli.Command) error {
	last, err := group.Recover(ctx, storageOptions(cmd))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(cmd.Root().Writer, "%s is now a lone server's, with the group's log up to entry %d; no filter is trusted until it is rebuilt\n"+
		"start it with --group-listen, and without --sidecar, and run \"weir group init\" on it to found a new group\n", cmd.String("dir"), last)
	return err
}
