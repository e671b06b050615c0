package main

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/jetcdc/jetcdc/deploy/wait"
)

func (a *app) waitCommand() *cobra.Command {
	var options wait.Options
	var through string
	cmd := &cobra.Command{
		Use:   "wait FILE",
		Short: "Wait until the sink has all that the source committed up to a time",
		Example: `  jetcdc wait pipeline.yaml --timeout 10m && dbt run
  jetcdc wait pipeline.yaml --through 2026-03-01T02:00:00Z`,
		Args: takes(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			// An empty value is mostly a scheduler's variable that is not set, so it does not mean now.
			if cmd.Flags().Changed("through") {
				if options.Through, err = time.Parse(time.RFC3339, through); err != nil || options.Through.IsZero() {
					return fmt.Errorf("--through is %q; give a time with its zone, as in 2026-03-01T02:00:00Z or 2026-03-01T02:00:00+01:00", through)
				}
			}
			if options.Timeout < 0 {
				return errors.New("--timeout takes a time such as 10m, or 0 for none")
			}
			pipeline, err := a.load(args[0])
			if err != nil {
				return err
			}
			if err := wait.Until(cmd.Context(), &a.broker, pipeline.Name, options); err != nil {
				return err
			}
			slog.Info("the sink is complete")
			return nil
		},
	}
	cmd.Flags().StringVar(&through, "through", "", "the `time` by the source's clock, as in 2026-03-01T02:00:00Z (default: now)")
	cmd.Flags().DurationVar(&options.Timeout, "timeout", 0, "exit with 1 after this `time` (default: never)")
	return cmd
}
