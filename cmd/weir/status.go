package main

import "github.com/urfave/cli/v3"

func statusCommand() *cli.Command { return &cli.Command{Name: "status"} }
