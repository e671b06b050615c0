package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/jetcdc/jetcdc/deploy/verify"
	"github.com/jetcdc/jetcdc/schema"
)

func (a *app) verifyCommand() *cobra.Command {
	var options verify.Options
	var tables string
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Compare a MySQL source with an Iceberg sink row by row, and exit with 1 if they differ",
		Example: `  jetcdc verify pipeline.yaml
  jetcdc verify pipeline.yaml --table 'shop.orders,crm.\.*'`,
		Args: takes(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if cmd.Flags().Changed("table") {
				if options.Tables, err = schema.ParseSelector(tables); err != nil {
					return err
				}
			}
			if options.Wait < 0 {
				return errors.New("--wait is negative; give a time such as 5m, or 0")
			}
			pipeline, err := a.load(args[0])
			if err != nil {
				return err
			}
			// The connectors' own news would read as if tables were being copied.
			options.Progress = slog.Default()
			slog.SetDefault(slog.New(slog.NewTextHandler(a.console, &slog.HandlerOptions{Level: slog.LevelWarn})))
			report, err := pipeline.Verify(cmd.Context(), &a.broker, options)
			if cmd.Context().Err() != nil {
				return errors.New("the comparison was interrupted")
			}
			if err != nil {
				return err
			}
			return cmp.Or(report.Print(os.Stdout, resyncLine(args[0], cmd.InheritedFlags())), report.Err())
		},
	}
	cmd.Flags().StringVar(&tables, "table", "", "compare only the sink tables that this `selector` takes, or whose sources it takes")
	cmd.Flags().DurationVar(&options.Wait, "wait", time.Minute, "how long a running pipeline may take to catch up first")
	return cmd
}

// resyncLine spells jetcdc resync for a shell, with those of this call's flags that cannot hold a secret.
func resyncLine(file string, flags *pflag.FlagSet) func(arguments ...string) string {
	var repeated, secret []string
	flags.VisitAll(func(flag *pflag.Flag) {
		switch {
		case !flag.Changed:
		case slices.Contains([]string{"set", "password", "token"}, flag.Name) || flag.Name == "nats" && strings.Contains(flag.Value.String(), "@"):
			secret = append(secret, "--"+flag.Name)
		default:
			repeated = append(repeated, "--"+flag.Name+"="+flag.Value.String())
		}
	})
	return func(arguments ...string) string {
		words := slices.Concat([]string{"jetcdc", "resync", file}, arguments, repeated)
		for i, word := range words {
			if !plainWord.MatchString(word) {
				words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
			}
		}
		if secret != nil {
			words = append(words, fmt.Sprintf(" # and %s as given to verify", strings.Join(secret, ", ")))
		}
		return strings.Join(words, " ")
	}
}

var plainWord = regexp.MustCompile(`^[\w./:,-][\w./:,=-]*$`)
