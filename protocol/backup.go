package protocol

type backupSource interface{}

type backupSession struct{}

func (*backupSession) close() {}

func backupCommands() []*command { return nil }
