package launch

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Postgres starts PostgreSQL. Its URL logs in to the database "postgres" as the superuser, with no password.
// WEIR_TEST_POSTGRES may name the directory that has the programs of another version.
func Postgres(options Options) (*Server, error) {
	dir := os.Getenv("WEIR_TEST_POSTGRES")
	if dir != "" && options.Program == "" {
		options.Program = filepath.Join(dir, "postgres")
	}
	return newServer("postgres", options, func(s *Server) error {
		if err := s.choosePort(); err != nil {
			return err
		}
		s.URL = "postgres://postgres@" + s.Addr + "/postgres?sslmode=disable"
		s.killSignal = syscall.SIGQUIT // as abrupt as SIGKILL, but ends the backends and frees shared memory
		s.baseArgs = func() []string {
			return []string{"-D", s.Dir, "-h", loopback, "-p", s.Port(), "-k", "", "-c", "fsync=off"}
		}
		s.ready = func(log string) bool { return strings.Contains(log, "database system is ready to accept") }
		if err := s.avoidRoot(); err != nil {
			return err
		}
		return s.setUp(filepath.Join(dir, "initdb"), "-D", s.Dir, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync")
	})
}

// MariaDB starts MariaDB. Its mysql:// URL logs in to the database "test" as root, with no password.
func MariaDB(options Options) (*Server, error) {
	return newServer("mariadbd", options, func(s *Server) error {
		if err := s.choosePort(); err != nil {
			return err
		}
		s.URL = "mysql://root@" + s.Addr + "/test"
		// Servers that share a tmpdir delete each other's temporary tables as they start.
		common := []string{"--no-defaults", "--datadir=" + s.Dir, "--tmpdir=" + s.root, "--innodb-log-file-size=8M"}
		s.baseArgs = func() []string {
			return append(common, "--bind-address="+loopback, "--port="+s.Port(), "--socket="+filepath.Join(s.root, "socket"),
				"--character-set-server=utf8mb4", "--innodb-flush-log-at-trx-commit=0")
		}
		s.ready = func(log string) bool { return strings.Contains(log, "ready for connections") }
		if err := s.avoidRoot(); err != nil {
			return err
		}
		return s.setUp("mariadb-install-db", append(common, "--auth-root-authentication-method=normal", "--skip-name-resolve")...)
	})
}

// MySQL starts the mysqld in the directory that WEIR_TEST_MYSQL names, since one on the PATH may be MariaDB's.
// Its URL is like MariaDB's.
func MySQL(options Options) (*Server, error) {
	dir := os.Getenv("WEIR_TEST_MYSQL")
	if dir == "" && options.Program == "" {
		return nil, &exec.Error{Name: "MySQL, in the directory that WEIR_TEST_MYSQL names", Err: exec.ErrNotFound}
	}
	options.Program = cmp.Or(options.Program, filepath.Join(dir, "mysqld"))
	return newServer("mysqld", options, func(s *Server) error {
		if err := s.choosePort(); err != nil {
			return err
		}
		s.URL = "mysql://root@" + s.Addr + "/test"
		common := []string{"--no-defaults", "--datadir=" + s.Dir, "--tmpdir=" + s.root, "--innodb-flush-method=nosync"}
		s.baseArgs = func() []string {
			return append(common, "--bind-address="+loopback, "--port="+s.Port(), "--socket="+s.Scratch("socket"),
				"--mysqlx=OFF", "--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0")
		}
		s.ready = func(log string) bool { return strings.Contains(log, "ready for connections") }
		if err := s.avoidRoot(); err != nil {
			return err
		}
		if err := os.WriteFile(s.Scratch("init.sql"), []byte("CREATE DATABASE test;\n"), 0o644); err != nil {
			return err
		}
		return s.setUp(s.Program, append(common, "--initialize-insecure", "--init-file="+s.Scratch("init.sql"))...)
	})
}

// avoidRoot hands the server to the user "nobody" if we are root, as which databases refuse to run.
func (s *Server) avoidRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	const nobody = 65534
	s.owner = &syscall.Credential{Uid: nobody, Gid: nobody}
	return os.Chown(s.root, nobody, nobody)
}
