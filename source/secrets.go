package source

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/source/stream"
)

// publicURL returns a URL without its login and options. It refuses one where a
// parser could take part of the password for the host or the path.
func publicURL(url string) (string, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	if login, after, ok := strings.Cut(rest, "@"); ok {
		if strings.ContainsAny(login, "/?#") || strings.Contains(after, "@") {
			return "", stream.ErrBadURL
		}
		rest = after
	}
	rest, _, _ = strings.Cut(rest, "?")
	return scheme + "://" + rest, nil
}

var (
	// connectionString matches me:secret@host and "host=db password=secret".
	connectionString = regexp.MustCompile(`(?i)^[\w-]*:[^\\].*@|^(?:\w[\w ]*=.*)?\b(?:password|pwd) ?=`)

	programName = regexp.MustCompile(`^\s*([\w./-]+)(?:\s|$)`)
	secretName  = regexp.MustCompile(`(?i)pass|_pwd|secret|token|auth`)
	urlPassword = regexp.MustCompile(`://[^\s:/@]*:(\S+)@`)
	// secretArgument finds PGPASSWORD=x, --password x, mysql's -px, redis-cli's -a x and curl's -u me:x.
	secretArgument = regexp.MustCompile(`(?:(?i:pass|_pwd|secret|token|auth)\w*[= ]|\s-p|\s-a |\s(?:-u|--user) [^\s:]+:)` +
		`(?:'([^']+)'|"([^"]+)"|([^\s'"&;]+))`)
)

// commandName gives the program alone, as its arguments may hold a password.
func commandName(command string) string {
	if match := programName.FindStringSubmatch(command); match != nil {
		return "command " + match[1]
	}
	return "command"
}

// hideSecrets masks, in what a command printed, the passwords that it was given.
func hideSecrets(message, command string) string {
	environment := os.Environ()
	matches := secretArgument.FindAllStringSubmatch(command, -1)
	for _, text := range append(environment, command, message) {
		matches = append(matches, urlPassword.FindAllStringSubmatch(text, -1)...)
	}
	var secrets []string
	for _, match := range matches {
		secrets = append(secrets, cmp.Or(match[1:]...))
	}
	for _, variable := range environment {
		if name, value, _ := strings.Cut(variable, "="); value != "" && secretName.MatchString(name) {
			secrets = append(secrets, value)
		}
	}
	// Longest first, in case one holds another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		message = strings.ReplaceAll(message, secret, "***")
	}
	return message
}
