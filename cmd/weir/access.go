package main

import (
	"errors"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/weir/weir/server"
)

// accessFlags say who may connect to the server.
func accessFlags() []cli.Flag {
	return []cli.Flag{
		textFlag("requirepass", "", "`PASSWORD` that clients must give"),
		textFlag("readonly-password", "", "a second `PASSWORD`, which allows only lookups"),
		choiceFlag("protected-mode", "yes", "no", "refuse a non-loopback address without a password or client certificates: `yes|no`"),
		textFlag("tls-cert-file", "", "speak only TLS over TCP, with the certificate in this PEM `FILE`"),
		textFlag("tls-key-file", "", "PEM `FILE` of that certificate's key"),
		textFlag("tls-ca-cert-file", "", "PEM `FILE` of the authorities that sign clients' certificates"),
		textFlag("tls-auth-clients", "", "whether clients need a certificate: `yes|no|optional` (default: yes with --tls-ca-cert-file)"),
	}
}

func configureAccess(cmd *cli.Command, config *server.Config) (err error) {
	config.Password, config.ReadPassword = cmd.String("requirepass"), cmd.String("readonly-password")
	config.Unprotected = strings.EqualFold(cmd.String("protected-mode"), "no")
	switch {
	case config.ReadPassword == "":
	case config.Password == "":
		return errors.New("--readonly-password needs --requirepass, or clients could write with no password at all")
	case config.Password == config.ReadPassword:
		return errors.New("--readonly-password must differ from --requirepass")
	}
	settings := tlsSettings{
		certFile: cmd.String("tls-cert-file"), keyFile: cmd.String("tls-key-file"), caFile: cmd.String("tls-ca-cert-file"),
		authClients: strings.ToLower(cmd.String("tls-auth-clients")),
	}
	if settings != (tlsSettings{}) {
		config.TLS, err = settings.reloadingConfig(config.Logger)
	}
	return err
}
