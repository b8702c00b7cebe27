package source

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
)

// placeOptions are the options of a URL that choose the data, where the others only shape the connection.
var placeOptions = []string{"host", "hostaddr", "port", "socket", "service", "db", "dbname", "database", "search_path", "options"}

// IsLive reports whether each Read gets the data as it is then, which an export cannot promise.
func (s *Source) IsLive() bool { return !s.isExport }

// Digest identifies what the source reads, as "place/selection". The place is a file, a command or a database,
// and the selection is which of its values are keys. Logins, timeouts and the like are in neither.
func (s *Source) Digest() string {
	spec := s.spec
	command := urlPasswordOption.ReplaceAllString(urlPassword.ReplaceAllString(spec.Exec, "$1$3"), "$1")
	place := digest(s.Place(), strings.TrimSpace(command), strconv.FormatBool(spec.Lines))
	if spec.Follow != "" {
		return place + "/" + digest("follow", spec.Follow)
	}
	return place + "/" + digest(strings.TrimSpace(spec.Query), spec.Column, spec.Match, spec.StripPrefix, spec.Set)
}

// Place is the same for the sources that read one file or database. It holds no login.
func (s *Source) Place() string {
	_, place, isURL := strings.Cut(s.name, "://") // the name has neither login nor options
	if !isURL {
		return filepath.Clean(s.spec.From)
	}
	_, query, _ := strings.Cut(s.spec.From, "?")
	options, _ := url.ParseQuery(query) // a malformed option fails the connection
	for _, name := range placeOptions {
		if options.Has(name) {
			place += fmt.Sprintf(" %s=%q", name, options[name])
		}
	}
	return place
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:8])
}
