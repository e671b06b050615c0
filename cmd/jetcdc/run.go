package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/jetcdc/jetcdc/deploy"
)

func (a *app) runCommand() *cobra.Command {
	options := deploy.RunOptions{Stdout: os.Stdout, Progress: a.console.showProgress}
	var stages []string
	cmd := &cobra.Command{
		Use:   "run FILE",
		Short: "Run a pipeline, from where it stopped",
		Example: `  jetcdc run pipeline.yaml
  jetcdc run pipeline.yaml --until-caught-up --set mysql.hostname=db1
  jetcdc run pipeline.yaml --nats nats://127.0.0.1:4222 --stage transform`,
		Args: takes(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, name := range stages {
				stage, err := parseStage(name, deploy.StageNames)
				if err != nil {
					return err
				}
				options.Stages = append(options.Stages, stage)
			}
			if len(stages) > 0 && a.broker.URL == "" {
				return errors.New("--stage needs --nats: stages in separate processes share a NATS server")
			}
			pipeline, err := a.load(args[0])
			if err != nil {
				return err
			}
			go deploy.LimitMemory(cmd.Context())
			return pipeline.Run(cmd.Context(), &a.broker, options)
		},
	}
	cmd.Flags().BoolVar(&options.UntilCaughtUp, "until-caught-up", false, "exit once all that the source holds now is committed in the sink")
	cmd.Flags().StringSliceVar(&stages, "stage", nil, "run only these `stages`: capture, route, transform, schema-evolve, sink")
	return cmd
}
