// Package rig starts the real servers and readers that tests, benchmarks and the demo use. It takes programs
// from PATH, or installs them once from conda-forge into the user's cache folder.
package rig

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

// Tool is a program and the way to get it.
type Tool struct {
	// Name is the program's file name, and Environment the folder that it is installed in.
	Name, Environment string
	Packages          []string
	// Modules come from npm, into lib/node_modules of that folder.
	Modules []string
	// A program is the right one if it prints Expect when it is run with Probe, in its own folder.
	Probe  []string
	Expect string
	// RefusesRoot says that root runs it as nobody, who cannot reach root's cache folder.
	RefusesRoot bool
}

func (t Tool) works(path string) bool {
	probe := exec.Command(path, t.Probe...)
	probe.Dir = filepath.Dir(path)
	output, err := probe.CombinedOutput()
	return err == nil && strings.Contains(string(output), t.Expect)
}

// Path finds the program, and installs it if need be.
func (t Tool) Path() (string, error) {
	if path, err := exec.LookPath(t.Name); err == nil && t.works(path) {
		return path, nil
	}
	prefix, err := t.Prefix()
	return filepath.Join(prefix, "bin", t.Name), err
}

// Prefix returns the program's own folder, whatever is on PATH, and installs it there if need be.
func (t Tool) Prefix() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	if t.RefusesRoot && os.Geteuid() == 0 {
		cache = "/var/cache"
	}
	prefix := filepath.Join(cache, "jetcdc", t.Environment)
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return "", err
	}
	// The tests of several packages run at once.
	lock := flock.New(filepath.Join(filepath.Dir(prefix), "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	path := filepath.Join(prefix, "bin", t.Name)
	if t.works(path) {
		return prefix, nil
	}
	if err := t.install(prefix); err != nil {
		return "", err
	}
	if err := t.installModules(prefix); err != nil {
		return "", err
	}
	if !t.works(path) {
		return "", fmt.Errorf("%s was installed from conda-forge but does not run", path)
	}
	return prefix, nil
}

func (t Tool) installModules(prefix string) error {
	if len(t.Modules) == 0 {
		return nil
	}
	programs := filepath.Join(prefix, "bin")
	arguments := append([]string{filepath.Join(programs, "npm"), "install", "--global", "--ignore-scripts", "--prefix", prefix}, t.Modules...)
	if output, err := exec.Command(filepath.Join(programs, "node"), arguments...).CombinedOutput(); err != nil {
		return fmt.Errorf("npm could not install %s: %w\n%s", strings.Join(t.Modules, " "), err, output)
	}
	return nil
}

func (t Tool) install(prefix string) error {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		installer, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		slog.Info("installing from conda-forge, once", "packages", strings.Join(t.Packages, " "), "into", prefix)
		if err := os.RemoveAll(prefix); err != nil {
			return err
		}
		arguments := slices.Concat([]string{"create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, t.Packages)
		if output, err := exec.Command(installer, arguments...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s could not install %s: %w\n%s", name, strings.Join(t.Packages, " "), err, output)
		}
		return nil
	}
	return fmt.Errorf("no suitable %s is on PATH (%s), and there is no micromamba, mamba or conda to install it with; install one of those",
		t.Name, strings.Join(t.Packages, ", "))
}

// Command is exec.Command for a process that must not outlive this one.
func Command(path string, arguments ...string) *exec.Cmd {
	cmd := exec.Command(path, arguments...)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test")
	dieWithParent(cmd)
	return cmd
}

// Build compiles jetcdc into a folder and returns the program's path. The working directory must be in the module.
func Build(folder string) (string, error) {
	return build(filepath.Join(folder, "jetcdc"), "github.com/jetcdc/jetcdc/cmd/jetcdc")
}

// BuildNATS is Build for nats-server, in the version that jetcdc embeds.
func BuildNATS(folder string) (string, error) {
	return build(filepath.Join(folder, "nats-server"), "github.com/nats-io/nats-server/v2")
}

func build(path, program string) (string, error) {
	if output, err := exec.Command("go", "build", "-o", path, program).CombinedOutput(); err != nil {
		return "", fmt.Errorf("cannot build %s: %w\n%s", program, err, output)
	}
	return path, nil
}
