package main

import (
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/weir/weir/internal/node"
)

// accessFlags say who may connect to the server.
func accessFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("requirepass", "", "`PASSWORD` that clients must give"),
		choiceFlag("protected-mode", "yes", "no", "refuse a non-loopback address without a password: `yes|no`"),
	}
}

func configureAccess(cmd *cli.Command, config *node.Config) error {
	config.Password = cmd.String("requirepass")
	config.Unprotected = strings.EqualFold(cmd.String("protected-mode"), "no")
	return nil
}
