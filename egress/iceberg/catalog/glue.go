package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/aws/aws-sdk-go-v2/aws"
	awsglue "github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/jetcdc/jetcdc/internal/objectstore"
	"github.com/jetcdc/jetcdc/internal/remote"
)

func (p *Plan) planGlue() error {
	_, err := p.planWarehouse()
	return err
}

func (p *Plan) openGlue(context.Context) (backend, error) {
	config, err := objectstore.AWSConfig(keyFor("glue", p.properties), cmp.Or(p.properties["glue.region"], p.properties["client.region"]), remote.Dialer(p.config.timeout))
	if err == nil && config.Region == "" {
		err = fmt.Errorf("its region is not known; set %sclient.region or AWS_REGION", PropertyPrefix)
	}
	if err != nil {
		return backend{}, err
	}
	if endpoint := p.properties["glue.endpoint"]; endpoint != "" {
		config.BaseEndpoint = aws.String(endpoint)
	}
	config.APIOptions = append(config.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("ShortenComments", shortenGlueComments), middleware.Before)
	})
	forStore := maps.Clone(p.properties)
	forStore["client.region"] = cmp.Or(forStore["client.region"], config.Region)
	catalog, err := glue.NewCatalog(glue.WithAwsConfig(config), glue.WithAwsProperties(glue.AwsProperties(forStore)))
	if err != nil {
		return backend{}, err
	}
	return backend{Catalog: catalog, close: catalog.Close, storageProperties: forStore, diagnose: diagnoseGlue}, nil
}

// shortenGlueComments stands between the library, which passes comments on as they are, and Glue.
func shortenGlueComments(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	var table *types.TableInput
	switch request := in.Parameters.(type) {
	case *awsglue.CreateTableInput:
		table = request.TableInput
	case *awsglue.UpdateTableInput:
		table = request.TableInput
	default:
		return next.HandleInitialize(ctx, in)
	}
	if table.Description != nil {
		table.Description = new(shortenComment(*table.Description, longestTableComment))
	}
	for i, column := range table.StorageDescriptor.Columns {
		if column.Comment != nil {
			table.StorageDescriptor.Columns[i].Comment = new(shortenComment(*column.Comment, longestColumnComment))
		}
	}
	return next.HandleInitialize(ctx, in)
}

func diagnoseGlue(err error) error {
	refusals := []string{"AccessDeniedException", "UnrecognizedClientException", "InvalidSignatureException", "ExpiredTokenException"}
	if slices.Contains(refusals, objectstore.ErrorCode(err)) && !isTransient(err) {
		return remote.Permanent(fmt.Errorf("the catalog denies access: %w; check the AWS credentials, and their rights in Glue", err))
	}
	return err
}
