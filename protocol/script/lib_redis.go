package script

import (
	"log/slog"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// logLevels are in the order of redis.LOG_DEBUG, LOG_VERBOSE, LOG_NOTICE and LOG_WARNING.
var logLevels = []slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}

func redisConstants() []field {
	return []field{
		{"LOG_DEBUG", lua.LNumber(0)}, {"LOG_VERBOSE", lua.LNumber(1)}, {"LOG_NOTICE", lua.LNumber(2)}, {"LOG_WARNING", lua.LNumber(3)},
		{"REDIS_VERSION", lua.LString("8.8.0")}, {"REDIS_VERSION_NUM", lua.LNumber(0x080800)},
	}
}

func redisLibrary() map[string]builtin {
	return map[string]builtin{
		"call": func(m *machine) int {
			reply, failed := m.callCommand()
			if failed {
				m.raise(reply)
			}
			return m.results(reply)
		},
		"pcall": func(m *machine) int {
			reply, _ := m.callCommand()
			return m.results(reply)
		},
		"status_reply": replyHelper(func(m *machine, text string) lua.LValue { return m.record("ok", lua.LString(text)) }),
		"error_reply":  replyHelper(errorReply),
		"sha1hex":      redisSHA1, "setresp": redisSetRESP, "log": redisLog,
		// Scripts for Redis before version 5 begin with this.
		"replicate_commands": func(m *machine) int { return m.results(lua.LTrue) },
	}
}

func (m *machine) errorTable(text string) lua.LValue {
	return m.record("err", lua.LString("ERR "+text))
}

// callCommand returns the reply to the command in the arguments, and whether that is an error.
func (m *machine) callCommand() (_ lua.LValue, failed bool) {
	if m.GetTop() == 0 {
		return m.errorTable("Please specify at least one argument for this redis lib call"), true
	}
	m.command = m.command[:0]
	defer func() { clear(m.command) }()
	for i := 1; i <= m.GetTop(); i++ {
		arg, ok := m.commandArgument(m.Get(i))
		if !ok {
			return m.errorTable("Lua redis lib command arguments must be strings or integers"), true
		}
		m.spend(2 + len(arg)/bytesPerStep)
		m.command = append(m.command, arg)
	}
	reply, steps, err := m.Host.Call(m.command, m.resp3)
	if err != nil {
		m.halt(err)
	}
	m.spend(commandCost + steps)
	return (&replyReader{m, reply}).read(), reply[0] == '-'
}

func replyHelper(reply func(*machine, string) lua.LValue) builtin {
	return func(m *machine) int {
		text, ok := m.Get(1).(lua.LString)
		if !ok || m.GetTop() != 1 {
			return m.results(m.errorTable("wrong number or type of arguments"))
		}
		return m.results(reply(m, string(text)))
	}
}

// errorReply takes the first of several words for the error's code.
func errorReply(m *machine, text string) lua.LValue {
	m.allocate(len(text))
	text = strings.TrimRight(strings.TrimPrefix(text, "-"), "\r\n")
	if !strings.Contains(text, " ") {
		return m.errorTable(text)
	}
	return m.record("err", lua.LString(text))
}

func redisSHA1(m *machine) int {
	if m.GetTop() != 1 {
		m.raise(m.errorTable("wrong number of arguments"))
	}
	data, _ := m.toString(m.Get(1))
	m.allocate(len(data) + 40)
	m.spend(numberTextCost)
	return m.returnString(digest([]byte(data)))
}

func redisSetRESP(m *machine) int {
	if m.GetTop() != 1 {
		m.raise(m.errorTable("redis.setresp() requires one argument."))
	}
	version, _ := m.toNumber(m.Get(1))
	if version != 2 && version != 3 {
		m.raise(m.errorTable("RESP version must be 2 or 3."))
	}
	m.resp3 = version == 3
	return 0
}

func redisLog(m *machine) int {
	const longestLine = 1 << 10
	if m.GetTop() < 2 {
		m.raise(m.errorTable("redis.log() requires two arguments or more."))
	}
	level := m.checkInt(1)
	if level < 0 || level >= len(logLevels) {
		m.raise(m.errorTable("Invalid log level."))
	}
	line := text{m: m}
	for _, value := range m.arguments(2) {
		if word, ok := m.toString(value); ok {
			line.add(" ")
			line.add(word)
		}
	}
	if logLevels[level] > slog.LevelDebug { // those are usually dropped, and may be in a loop
		m.spend(logCost)
	}
	m.Host.Log(logLevels[level], substring(string(line.bytes), 2, 1+longestLine))
	return 0
}
