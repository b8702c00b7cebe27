//go:build jedis

package examples_test

import (
	"os"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// Debian does not package Jedis, so this runs only on request.
func TestJava(t *testing.T) {
	t.Parallel()
	readSources(t, "java")
	jars, classes := os.Getenv("CLASSPATH"), t.TempDir()
	if jars == "" {
		lacking(t, "Jedis and its dependencies in CLASSPATH")
	}
	run(t, testserver.Program(t, "javac"), "-d", classes, "java/Guard.java", "java/Service.java")
	testRecipe(t, testserver.Program(t, "java"), "-cp", classes+string(os.PathListSeparator)+jars, "Service")
}
