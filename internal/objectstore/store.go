// Package objectstore reads and writes a table's files: on S3, OSS and other stores that speak the S3 protocol, and
// on local disk. A file is durable once it is closed.
package objectstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/jetcdc/jetcdc/internal/remote"
)

// Schemes are those of the locations that a Store takes.
var Schemes = []string{"s3", "s3a", "s3n", "oss"}

// ErrOtherStorage is the error for a location that is not in the kind of storage which was asked.
var ErrOtherStorage = errors.New("the table lies in another kind of storage; with another engine, set the table's write.data.path and write.metadata.path to its own kind")

// Store is an object store as a file system, whose names are locations such as s3://bucket/key.
//
// The usual libraries stream each file, so they can neither repeat an upload nor change credentials during one, and
// hold megabytes for every open file. Here every request can be made again.
type Store struct {
	// Retrier, if not nil, makes failed requests again.
	Retrier *remote.Retrier
	// Renew, if not nil, is called when access is denied. It returns a Store with newer credentials, or nil.
	Renew func() (*Store, error)

	ctx    context.Context
	client atomic.Pointer[storeClient]
}

// Open makes no request yet. All that the Store makes end with ctx.
func Open(ctx context.Context, settings Settings) (*Store, error) {
	client, err := newStoreClient(settings)
	if err != nil {
		return nil, err
	}
	store := &Store{ctx: ctx}
	store.client.Store(client)
	return store, nil
}

// request is one call about one object.
type request func(client *storeClient, bucket, key *string) error

func (s *Store) do(verb, location string, send request) error {
	return s.Retrier.Do(s.ctx, "the store", func() error { return s.once(verb, location, send) })
}

func (s *Store) once(verb, location string, send request) error {
	scheme, name, _ := strings.Cut(location, "://")
	if !slices.Contains(Schemes, scheme) {
		return &fs.PathError{Op: verb, Path: location, Err: ErrOtherStorage}
	}
	bucket, key, _ := strings.Cut(name, "/")
	client := s.client.Load()
	err := send(client, &bucket, &key)
	if isDenied(err) && s.Renew != nil {
		renewed, failure := s.Renew()
		if failure != nil {
			return fmt.Errorf("cannot renew the store's credentials: %w", failure)
		}
		if renewed != nil {
			client = renewed.client.Load()
			s.client.Store(client)
			err = send(client, &bucket, &key)
		}
	}
	switch {
	case err == nil:
		return nil
	case ErrorCode(err) == "NoSuchBucket":
		err = remote.Permanent(errors.New("there is no such bucket; create it, or correct the warehouse"))
	case ErrorCode(err) == "NoSuchUpload":
		err = errUploadGone
	case ErrorCode(err) == "EntityTooLarge" || statusOf(err) == http.StatusRequestEntityTooLarge:
		err = remote.Permanent(remote.WithRemedy(err, "set s3.multipart.part-size-bytes to what the store takes in one request"))
	case statusOf(err) == http.StatusNotFound:
		err = fs.ErrNotExist
	case statusOf(err) == http.StatusMethodNotAllowed || statusOf(err) == http.StatusNotImplemented:
		err = fmt.Errorf("%w of this store: %w", errors.ErrUnsupported, err)
	case statusOf(err) == http.StatusMovedPermanently || ErrorCode(err) == "AuthorizationHeaderMalformed":
		err = remote.Permanent(remote.WithRemedy(err, "set s3.region to the bucket's region"))
	case isDenied(err):
		err = remote.Permanent(remote.WithRemedy(err, "check the store's access key, and that it may read, write, list and delete there"))
	}
	if !errors.Is(err, fs.ErrNotExist) {
		err = remote.Redact(err, client.Key.Token)
	}
	return &fs.PathError{Op: verb, Path: location, Err: err}
}

// isDenied includes 400, which is how Amazon answers an expired token.
func isDenied(err error) bool {
	status := statusOf(err)
	return !IsTransient(err) && (status == http.StatusBadRequest || status == http.StatusUnauthorized || status == http.StatusForbidden)
}

// ReadFile returns a whole object.
func (s *Store) ReadFile(location string) (content []byte, err error) {
	err = s.do("read", location, func(client *storeClient, bucket, key *string) error {
		object, err := client.GetObject(s.ctx, &s3.GetObjectInput{Bucket: bucket, Key: key})
		if err != nil {
			return err
		}
		content, err = io.ReadAll(object.Body)
		return errors.Join(err, object.Body.Close())
	})
	return content, err
}

// WriteFile stores a whole object.
func (s *Store) WriteFile(location string, content []byte) error {
	file := s.Create(location)
	_, err := file.Write(content)
	return errors.Join(err, file.Close())
}

// Remove fails at once after an outage, since a writer that is closing may have many files to remove.
func (s *Store) Remove(location string) error {
	if s.Retrier.JustGaveUp() {
		return &fs.PathError{Op: "remove", Path: location, Err: errors.New("left for later, after an outage")}
	}
	return s.do("remove", location, func(client *storeClient, bucket, key *string) error {
		_, err := client.DeleteObject(s.ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: key})
		return err
	})
}

// Stat takes a location with objects under it for a folder.
func (s *Store) Stat(location string) (fs.FileInfo, error) {
	info := objectInfo{name: path.Base(location)}
	err := s.do("look up", location, func(client *storeClient, bucket, key *string) error {
		head, err := client.HeadObject(s.ctx, &s3.HeadObjectInput{Bucket: bucket, Key: key})
		if err == nil {
			info.size = aws.ToInt64(head.ContentLength)
			info.modified = aws.ToTime(head.LastModified)
		}
		hasFailed := err != nil && statusOf(err) != http.StatusNotFound
		if hasFailed || info.size > 0 {
			return err
		}
		under, failure := client.ListObjectsV2(s.ctx, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: aws.String(*key + "/"), MaxKeys: aws.Int32(1)})
		if failure != nil {
			return failure
		}
		info.folder = len(under.Contents) > 0
		if info.folder {
			return nil
		}
		return err
	})
	return info, err
}

// WalkDir is fs.WalkDir, but a failure ends it. A folder that does not exist is empty. A store that lists nothing, such
// as S3 Tables, gives errors.ErrUnsupported.
func (s *Store) WalkDir(root string, visit fs.WalkDirFunc) error {
	if err := s.walk(strings.TrimRight(root, "/"), visit); !errors.Is(err, fs.SkipAll) {
		return err
	}
	return nil
}

func (s *Store) walk(folder string, visit fs.WalkDirFunc) error {
	err := visit(folder, fs.FileInfoToDirEntry(objectInfo{name: path.Base(folder), folder: true}), nil)
	for next, more := (*string)(nil), true; err == nil && more; {
		var page *s3.ListObjectsV2Output
		err = s.do("list", folder+"/", func(client *storeClient, bucket, key *string) (err error) {
			page, err = client.ListObjectsV2(s.ctx, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: key, Delimiter: aws.String("/"), ContinuationToken: next})
			return err
		})
		if err == nil {
			next, more = page.NextContinuationToken, aws.ToBool(page.IsTruncated)
			err = s.visitPage(folder, page, visit)
		}
	}
	if errors.Is(err, fs.SkipDir) {
		return nil
	}
	return err
}

func (s *Store) visitPage(folder string, page *s3.ListObjectsV2Output, visit fs.WalkDirFunc) error {
	for _, object := range page.Contents {
		if strings.HasSuffix(aws.ToString(object.Key), "/") {
			continue
		}
		info := objectInfo{name: path.Base(aws.ToString(object.Key)), size: aws.ToInt64(object.Size), modified: aws.ToTime(object.LastModified)}
		if err := visit(folder+"/"+info.name, fs.FileInfoToDirEntry(info), nil); err != nil {
			return err
		}
	}
	for _, inner := range page.CommonPrefixes {
		prefix := strings.TrimSuffix(aws.ToString(inner.Prefix), "/")
		if err := s.walk(folder+"/"+prefix[strings.LastIndex(prefix, "/")+1:], visit); err != nil {
			return err
		}
	}
	return nil
}

// The rest is for callers that need folders and renames, as a hadoop catalog does. None of it is atomic.

// MkdirAll leaves the empty object that marks a folder.
func (s *Store) MkdirAll(location string) error { return s.WriteFile(location+"/", nil) }

// Rename copies a small file.
func (s *Store) Rename(from, to string) error {
	content, err := s.ReadFile(from)
	if err == nil {
		err = s.WriteFile(to, content)
	}
	if err != nil {
		return err
	}
	return s.Remove(from)
}

// RenameNoReplace looks, then renames.
func (s *Store) RenameNoReplace(from, to string) error {
	switch _, err := s.Stat(to); {
	case err == nil:
		return &fs.PathError{Op: "rename", Path: to, Err: fs.ErrExist}
	case errors.Is(err, fs.ErrNotExist):
		return s.Rename(from, to)
	default:
		return err
	}
}

// RemoveAll is refused: a dropped table keeps its files.
func (*Store) RemoveAll(location string) error {
	return &fs.PathError{Op: "remove all of", Path: location, Err: errors.ErrUnsupported}
}
