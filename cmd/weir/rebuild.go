package main

import "github.com/urfave/cli/v3"

func rebuildCommand() *cli.Command { return &cli.Command{Name: "rebuild"} }
