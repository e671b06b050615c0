package main

import (
	"encoding/json"
	"os"

	"github.com/spf13/cobra"
)

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "status FILE",
		Short:   "Show the rate, backlog and last error of each stage, and the progress and lag of each table",
		Example: "  jetcdc status pipeline.yaml --json",
		Args:    takes(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			pipeline, err := a.load(args[0])
			if err != nil {
				return err
			}
			status, err := pipeline.Status(cmd.Context(), &a.broker)
			switch {
			case err != nil:
				return err
			case asJSON:
				return json.NewEncoder(os.Stdout).Encode(status)
			default:
				return status.Print(os.Stdout)
			}
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}
