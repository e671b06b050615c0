package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/jetcdc/jetcdc/schema"
)

func (a *app) resyncCommand() *cobra.Command {
	var prune bool
	cmd := &cobra.Command{
		Use:   "resync FILE SELECTOR",
		Short: "Copy source tables again, while the pipeline runs or at its next run",
		Example: `  jetcdc resync pipeline.yaml shop.orders
  jetcdc resync pipeline.yaml 'shop.\.*' --prune`,
		Args: takes(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			tables, err := schema.ParseSelector(args[1])
			if err != nil {
				return err
			}
			pipeline, err := a.load(args[0])
			if err != nil {
				return err
			}
			matched, err := pipeline.Resync(cmd.Context(), &a.broker, tables, prune)
			if err != nil {
				return err
			}
			for _, table := range matched {
				slog.Info("the table will be copied again", "table", table)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&prune, "prune", false, "also remove the history that the sink tables keep, such as soft-deleted rows")
	return cmd
}
