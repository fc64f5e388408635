package tables

import "sexton/shared/azure/table"

// This file keeps names that an earlier release exported. Sexton no longer uses them.

// NewPartition is [ParsePlace] and [Place.In].
func NewPartition(client *table.Client, name, partitionKey string) (*Partition, error) {
	place, err := ParsePlace(name, partitionKey)
	if err != nil {
		return nil, err
	}
	return place.In(client), nil
}
