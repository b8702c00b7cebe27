package main

import "github.com/urfave/cli/v3"

func backupCommand() *cli.Command { return &cli.Command{Name: "backup"} }

func restoreCommand() *cli.Command { return &cli.Command{Name: "restore"} }

func checkCommand() *cli.Command { return &cli.Command{Name: "check"} }
