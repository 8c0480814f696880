package storage

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/trainyard-dev/trainyard/internal/storage/uri"
)

// Kubeflow Trainer's names come first: only a user sets them, while EKS injects AWS_ ones.
var (
	s3KeyVars     = []string{"ACCESS_KEY_ID", "AWS_ACCESS_KEY_ID"}
	s3SecretVars  = []string{"SECRET_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY"}
	s3SessionVars = []string{"SESSION_TOKEN", "AWS_SESSION_TOKEN"}
)

const sessionName = "trainyard-initializer"

func newS3(address uri.URI, transport http.RoundTripper, retry retrier) (source, error) {
	endpoint, err := envURL("https://s3.amazonaws.com", "ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
	if err != nil {
		return nil, err
	}
	region := env("REGION", "AWS_REGION", "AWS_DEFAULT_REGION")
	creds, err := s3Credentials(transport, region)
	if err != nil {
		return nil, err
	}
	denied := "check the keys or the role, and that they allow s3:GetObject and s3:ListBucket"
	if creds == nil {
		denied = "no credentials were given: put AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the Secret, " +
			"or set USE_METADATA_SERVER=true for the node's role"
	}
	return newBucket(address, endpoint, minio.Options{Creds: creds, Region: region, Transport: transport}, retry, denied)
}

// s3Credentials returns nil for anonymous access.
func s3Credentials(transport http.RoundTripper, region string) (*credentials.Credentials, error) {
	sts, err := envURL(defaultSTS(region), "AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL")
	if err != nil {
		return nil, err
	}
	via := &issuer{next: transport, remedy: "check the role, and that it trusts these keys or the pod's service account"}
	base, err := s3Identity(via, sts.String())
	role := env("ROLE_ARN")
	switch {
	case err != nil || role == "":
		return base, err
	case base == nil:
		return nil, permanentf("ROLE_ARN: a role needs an identity to assume it; put AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the Secret")
	}
	return credentials.New(issued{via: via, Provider: &assumedRole{base: base, STSAssumeRole: credentials.STSAssumeRole{
		Client:      via.client(),
		STSEndpoint: sts.String(),
		Options:     credentials.STSAssumeRoleOptions{RoleARN: role, RoleSessionName: sessionName, Location: cmp.Or(region, "us-east-1")},
	}}}), nil
}

func defaultSTS(region string) string {
	switch {
	case region == "":
		return credentials.DefaultSTSRoleEndpoint
	case strings.HasPrefix(region, "cn-"):
		return "https://sts." + region + ".amazonaws.com.cn"
	}
	return "https://sts." + region + ".amazonaws.com"
}

func s3Identity(via *issuer, sts string) (*credentials.Credentials, error) {
	metadata, err := useMetadataServer()
	if err != nil {
		return nil, err
	}
	key, secret := env(s3KeyVars...), env(s3SecretVars...)
	// IAM picks its method from the same variables, in the same order, and
	// falls back to the metadata server: it must not be used without one of them.
	iam := &credentials.IAM{Client: via.client()}
	switch {
	case key != "" && secret != "":
		return credentials.NewStaticV4(key, secret, env(s3SessionVars...)), nil
	case key != "" || secret != "":
		return nil, permanentf("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY: only one is set; put both in the Secret")
	case env("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		iam.Endpoint = sts
	case env("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
	case metadata:
		iam.Endpoint = env("AWS_EC2_METADATA_SERVICE_ENDPOINT")
	default:
		return nil, nil
	}
	return credentials.New(issued{Provider: iam, via: via}), nil
}

type issued struct {
	credentials.Provider
	via *issuer
}

func (p issued) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := p.Provider.RetrieveWithCredContext(cc)
	return value, p.via.explain(err)
}

// assumedRole renews the base identity with the role: a long download outlives both.
type assumedRole struct {
	credentials.STSAssumeRole
	base *credentials.Credentials
}

func (r *assumedRole) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	base, err := r.base.GetWithContext(cc)
	if err != nil {
		return credentials.Value{}, err
	}
	r.Options.AccessKey, r.Options.SecretKey, r.Options.SessionToken = base.AccessKeyID, base.SecretAccessKey, base.SessionToken
	return r.STSAssumeRole.RetrieveWithCredContext(cc)
}
