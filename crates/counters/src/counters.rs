//! The counters of all regions. Each method here passes its work on to the tenant's home region, or
//! to every region.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use kontingent_domain::{Name, TenantId, Time};
use kontingent_ledger::{refusals::Refusal, totals::LedgerTotals};
use parking_lot::RwLock;

use crate::{
    Check, CheckResult, Claim, Correction, Error, QuotaCounter, RedisError, RegionCounters,
    RegionId,
    homes::Homes,
    redis_keys::{GUARDS, RedisKeys},
};

pub struct Counters {
    /// By `RegionId`.
    pub(crate) regions: Vec<Region>,
    /// It has no Redis. It stands in for a region that the process lacks, or has not reached yet.
    pub(crate) stand_in: Arc<RegionCounters>,
    pub(crate) homes: RwLock<Homes>,
}

pub(crate) struct Region {
    /// `None` if the process was given no region.
    pub name: Option<Name>,
    pub redis_keys: RedisKeys,
    pub counters: OnceLock<Arc<RegionCounters>>,
}

impl Counters {
    /// The process's own region, and then the remote ones.
    pub fn regions(&self) -> impl Iterator<Item = (RegionId, Option<&Name>)> {
        self.regions.iter().enumerate().map(|(id, region)| (RegionId(id), region.name.as_ref()))
    }

    pub fn own_region(&self) -> Option<&Name> {
        self.regions[RegionId::OWN.0].name.as_ref()
    }

    /// Descriptions of the regions that have tenants, and that the process was not given.
    pub fn lacking_regions(&self) -> Vec<String> {
        self.homes.read().lacking()
    }

    pub fn in_region(&self, id: RegionId) -> &Arc<RegionCounters> {
        self.regions.get(id.0).and_then(|region| region.counters.get()).unwrap_or(&self.stand_in)
    }

    pub fn home(&self, tenant: TenantId) -> RegionId {
        self.homes.read().of(tenant)
    }

    pub fn at_home(&self, tenant: TenantId) -> &Arc<RegionCounters> {
        self.in_region(self.home(tenant))
    }

    /// Says where the tenant's counters are, in the same way in every process. It changes with each move.
    pub fn place(&self, tenant: TenantId) -> String {
        let homes = self.homes.read();
        let home = homes.of(tenant);
        let moves = self.regions.get(home.0).map_or(0, |region| region.redis_keys.moves(tenant));
        format!("{} {moves}", homes.name(home).map_or("", |name| name))
    }

    /// `region` is `None` for the installation's first. `moves` is how often the tenant has moved.
    pub fn set_home(&self, tenant: TenantId, region: Option<&Name>, moves: i32) {
        let mut homes = self.homes.write();
        if let Some(region) = self.regions.get(homes.set(tenant, region).0) {
            region.redis_keys.set_moves(tenant, moves);
        }
    }

    /// For a tenant that is deleted.
    pub fn forget_home(&self, tenant: TenantId) {
        self.homes.write().forget(tenant);
    }

    fn all(&self) -> impl Iterator<Item = &Arc<RegionCounters>> {
        self.regions.iter().filter_map(|region| region.counters.get()).chain([&self.stand_in])
    }

    fn own(&self) -> &Arc<RegionCounters> {
        self.in_region(RegionId::OWN)
    }

    /// The distinct homes of these tenants.
    fn homes_of(&self, tenants: impl Iterator<Item = TenantId>) -> Vec<RegionId> {
        let mut homes: Vec<_> = tenants.map(|tenant| self.home(tenant)).collect();
        homes.sort();
        homes.dedup();
        homes
    }

    pub async fn decide(&self, check: &Arc<Check>) -> CheckResult {
        self.decide_by(check, Instant::now() + self.deadline()).await
    }

    pub async fn decide_by(&self, check: &Arc<Check>, deadline: Instant) -> CheckResult {
        self.at_home(check.tenant()).decide_by(check, deadline).await
    }

    /// The counters' ledger totals, including all of this process's own admissions.
    pub async fn ledger_totals(&self, quotas: &[QuotaCounter]) -> sqlx::Result<LedgerTotals> {
        let tenant = quotas.first().map_or(GUARDS, |quota| quota.filter.tenant_id);
        self.at_home(tenant).ledger_totals(quotas).await
    }

    /// Raises those counters that exist, and frees `ended_holds`, in one step for each tenant.
    pub async fn raise(
        &self,
        quotas: &[QuotaCounter],
        totals: &LedgerTotals,
        ended_holds: &[(TenantId, u128)],
    ) -> Result<(), RedisError> {
        let owners = quotas.iter().map(|quota| quota.filter.tenant_id);
        let homes = self.homes_of(owners.chain(ended_holds.iter().map(|(tenant, _)| *tenant)));
        let raising = homes.into_iter().map(|home| async move {
            let is_here = |tenant| self.home(tenant) == home;
            self.in_region(home).raise_some(quotas, totals, ended_holds, is_here).await
        });
        join_all(raising).await.into_iter().try_for_each(|raised| raised.map(drop))
    }

    /// For counters that are known to be behind: raises them soon, or when the stores are back.
    pub fn raise_later(&self, quotas: &[QuotaCounter]) {
        for of_tenant in quotas.chunk_by(|a, b| a.filter.tenant_id == b.filter.tenant_id) {
            self.at_home(of_tenant[0].filter.tenant_id).raise_later(of_tenant);
        }
    }

    /// A correction must not be sent twice, so one that fails is lost.
    pub async fn correct(&self, corrections: &[Correction]) {
        let homes = self.homes_of(corrections.iter().map(|own| own.tenant));
        join_all(homes.into_iter().map(|home| async move {
            let here =
                Vec::from_iter(corrections.iter().filter(|own| self.home(own.tenant) == home));
            self.in_region(home).correct(&here).await
        }))
        .await;
    }

    /// Returns whether the reservation was still open. If its tenant has moved since, it is held in an
    /// earlier home.
    pub async fn extend(
        &self,
        tenant: TenantId,
        id: u128,
        expires_at: Time,
    ) -> Result<bool, RedisError> {
        let home = self.at_home(tenant);
        let is_open = home.extend(tenant, id, expires_at).await?;
        if is_open || home.redis_keys.moves(tenant) == 0 {
            return Ok(is_open);
        }
        let extending = self.all().map(|region| region.extend(tenant, id, expires_at));
        Ok(join_all(extending).await.into_iter().any(|was_open| matches!(was_open, Ok(true))))
    }

    /// Starts the claims' counters over. Without a tenant, they are guards' counters.
    pub async fn clear(
        &self,
        tenant: Option<TenantId>,
        claims: &[Claim],
    ) -> Result<(), RedisError> {
        let tenant = tenant.unwrap_or(GUARDS);
        self.at_home(tenant).clear(tenant, claims).await
    }

    /// Refusals are posted with the usage, but Redis has no copy of them.
    pub fn count_refusal(&self, refusal: Refusal) {
        self.own().count_refusal(refusal);
    }

    /// Posts all that has been admitted so far.
    pub async fn flush(&self) -> sqlx::Result<()> {
        join_all(self.all().map(RegionCounters::flush)).await.into_iter().collect()
    }

    /// Posts everything, and deletes the copies in Redis. For a process that is about to end.
    pub async fn close(&self) -> sqlx::Result<()> {
        join_all(self.all().map(RegionCounters::close)).await.into_iter().collect()
    }

    /// When the oldest segment could last be written to, of those in the regions that answer.
    pub async fn oldest_segment(&self) -> Result<Option<Time>, Error> {
        let mut all = join_all(self.all().map(|region| region.oldest_segment())).await;
        let own = all.swap_remove(RegionId::OWN.0)?;
        Ok(all.into_iter().flatten().chain([own]).flatten().min())
    }

    /// Whether every partition of the process's own region has a Redis that takes writes.
    pub fn redis_is_up(&self) -> bool {
        self.own().redis_is_up()
    }

    /// The same for each named region.
    pub fn regions_up(&self) -> impl Iterator<Item = (Name, bool)> {
        self.regions()
            .filter_map(|(id, name)| Some((name?.clone(), self.in_region(id).redis_is_up())))
    }

    pub fn any_redis_is_up(&self) -> bool {
        self.all().any(|region| region.any_redis_is_up())
    }

    /// Whether Postgres cannot be reached, or does not accept usage.
    pub fn ledger_is_down(&self) -> bool {
        self.all().any(|region| region.ledger_is_down())
    }

    pub fn waiting_checks(&self) -> usize {
        self.all().map(|region| region.waiting_checks()).sum()
    }

    /// How many counters this process has yet to raise.
    pub fn pending_raises(&self) -> usize {
        self.all().map(|region| region.pending_raises.lock().len()).sum()
    }

    /// Since when this process has had usage that is not in the ledger.
    pub fn unposted_since(&self) -> Option<Time> {
        self.all().filter_map(|region| region.unposted.oldest()).min()
    }

    pub fn deadline(&self) -> Duration {
        self.stand_in.deadline
    }
}
