package source

import (
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/weir/weir/source/stream"
)

// connectionString matches me:secret@host and "host=db password=secret".
var connectionString = regexp.MustCompile(`(?i)^[\w-]*:[^\\].*@|^(?:\w[\w ]*=.*)?\b(?:password|pwd) ?=`)

// publicURL returns a URL without its login and options. It refuses one where a
// parser could take part of the password for the host or the path.
func publicURL(rawURL string) (string, error) {
	scheme, rest, _ := strings.Cut(rawURL, "://")
	if login, after, ok := strings.Cut(rest, "@"); ok {
		if strings.ContainsAny(login, "/?#") || strings.Contains(after, "@") {
			return "", stream.ErrBadURL
		}
		rest = after
	}
	rest, _, _ = strings.Cut(rest, "?")
	return scheme + "://" + rest, nil
}

var programName = regexp.MustCompile(`^\s*([\w./-]+)(?:\s|$)`)

// commandName gives the program alone, as its arguments may hold a password.
func commandName(command string) string {
	if match := programName.FindStringSubmatch(command); match != nil {
		return "command " + match[1]
	}
	return "command"
}

// passwordVariables are the environment variables from which weir itself takes a secret.
// A command inherits them all, whichever of them this process uses.
var passwordVariables = []string{
	"WEIR_REQUIREPASS", "WEIR_READONLY_PASSWORD", "WEIR_GROUP_SECRET", "WEIR_PASSWORD", "WEIR_FROM_PASSWORD",
	"PGPASSWORD", "MYSQL_PWD",
}

// urlPassword matches the password in a URL's login, and urlPasswordOption one among its options.
var (
	urlPassword       = regexp.MustCompile(`(://[^\s:/@]*:)([^\s"]+)(@)`)
	urlPasswordOption = regexp.MustCompile(`(://\S*[?&]password=)([^\s&'"]+)`)
)

// URLPasswords returns the passwords of the URLs in text, both as written and decoded.
func URLPasswords(text string) (passwords []string) {
	for _, pattern := range []*regexp.Regexp{urlPassword, urlPasswordOption} {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			passwords = append(passwords, match[2])
			if decoded, err := url.PathUnescape(match[2]); err == nil && decoded != match[2] {
				passwords = append(passwords, decoded)
			}
		}
	}
	return passwords
}

// maskSecrets hides, in what a command printed, the secrets that weir was given and the
// password of any URL. It does not guess at others, as a wrong guess garbles the message.
func maskSecrets(message string, spec Spec) string {
	const mask = "***"
	secrets := slices.Concat(spec.Secrets, URLPasswords(spec.Exec))
	for _, name := range passwordVariables {
		secrets = append(secrets, os.Getenv(name))
	}
	// The longest goes first, in case it holds another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var replacements []string
	for _, secret := range secrets {
		if secret != "" {
			replacements = append(replacements, secret, mask)
		}
	}
	message = strings.NewReplacer(replacements...).Replace(message)
	message = urlPassword.ReplaceAllString(message, "${1}"+mask+"${3}")
	return urlPasswordOption.ReplaceAllString(message, "${1}"+mask)
}
